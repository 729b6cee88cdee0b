#!/usr/bin/env python3
"""Writes made-up nodes as hwloc XML, for the examples and the tests."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.sax.saxutils import quoteattr


@dataclass(frozen=True)
class Card:
    pci_type: str
    model: str


H100 = Card("0302 [10de:2330]", "NVIDIA H100 80GB HBM3")
H100_PCIE = Card("0302 [10de:2331]", "NVIDIA H100 PCIe")
GH200 = Card("0302 [10de:2342]", "NVIDIA GH200 120GB")
A100 = Card("0302 [10de:20b0]", "NVIDIA A100-SXM4-40GB")
P100 = Card("0302 [10de:15f8]", "Tesla P100-PCIE-16GB")
RTX_4090 = Card("0300 [10de:2684]", "NVIDIA GeForce RTX 4090")
MI250X = Card("0380 [1002:7408]", "AMD Instinct MI250X")
MAX_1550 = Card("0380 [8086:0bd5]", "Intel Data Center GPU Max 1550")
CONSOLE = Card("0300 [1a03:2000]", "ASPEED Graphics Family")
RYZEN_GRAPHICS = Card("0300 [1002:164e]", "AMD Raphael")


@dataclass
class Node:
    sockets: int
    numa_per_socket: int
    cores_per_numa: int
    threads: int = 1
    # In PCI order: each card with the NUMA node that it hangs on.
    cards: list[tuple[Card, int]] = field(default_factory=list)
    nics: bool = False
    uuids: bool = True
    # As on Grace: each socket has one more NUMA node, with no CPUs.
    gpu_memory_nodes: bool = False


def on(card: Card, numa_nodes: Iterable[int]) -> list[tuple[Card, int]]:
    return [(card, numa) for numa in numa_nodes]


NODES = {
    "eight-gpus": Node(2, 1, 32, 2, on(H100, [0, 0, 0, 0, 1, 1, 1, 1]), nics=True),
    "sixteen-cores": Node(2, 1, 8, 1, on(H100, [0, 0, 1, 1])),
    "reversed": Node(1, 4, 8, 2, on(A100, [3, 2, 1, 0]), nics=True),
    "one-sided": Node(2, 1, 16, 1, on(A100, [1, 1, 1, 1])),
    "workstation": Node(1, 1, 8, 2, on(RTX_4090, [0]) + on(RYZEN_GRAPHICS, [0])),
}


def gpu_uuid(index: int) -> str:
    return f"GPU-{index:08x}-aaaa-bbbb-cccc-000000000000"


def gpu_bus(index: int) -> int:
    return 0x11 + 4 * index


def bitmap(ids: Iterable[int]) -> str:
    value = sum(1 << i for i in ids)
    words = max(1, -(-value.bit_length() // 32))
    return ",".join(f"0x{(value >> (32 * w)) & 0xFFFFFFFF:08x}" for w in reversed(range(words)))


def element(kind: str, children: Iterable[str] = (), **attributes: object) -> list[str]:
    head = f'<object type="{kind}"' + "".join(f" {k}={quoteattr(str(v))}" for k, v in attributes.items())
    inner = [f"  {line}" for line in children]
    return [head + ">", *inner, "</object>"] if inner else [head + "/>"]


def info(name: str, value: str) -> str:
    return f'<info name="{name}" value={quoteattr(value)}/>'


def sets(cpus: Iterable[int], numa_nodes: Iterable[int]) -> dict[str, str]:
    cpuset, nodeset = bitmap(cpus), bitmap(numa_nodes)
    return {"cpuset": cpuset, "complete_cpuset": cpuset, "nodeset": nodeset, "complete_nodeset": nodeset}


class Writer:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.domains = node.sockets * node.numa_per_socket

    def core_cpus(self, core: int) -> list[int]:
        cores = self.domains * self.node.cores_per_numa
        return [core + thread * cores for thread in range(self.node.threads)]

    def cores(self, numa: int) -> range:
        return range(numa * self.node.cores_per_numa, (numa + 1) * self.node.cores_per_numa)

    def memories(self, numa: int) -> list[int]:
        return [numa, self.domains + numa] if self.node.gpu_memory_nodes else [numa]

    def place(self, domains: Iterable[int]) -> dict[str, str]:
        listed = list(domains)
        cpus = [cpu for numa in listed for core in self.cores(numa) for cpu in self.core_cpus(core)]
        return sets(cpus, [memory for numa in listed for memory in self.memories(numa)])

    def slot(self, index: int, card: Card) -> list[str]:
        """A host bridge with one card, and with a network card beside every other GPU."""
        bus = gpu_bus(index)
        details = [info("PCIDevice", card.model)]
        if self.node.uuids and "10de" in card.pci_type:
            details += element(
                "OSDev", [info("NVIDIAUUID", gpu_uuid(index))], name=f"nvml{index}", osdev_type=1
            )
        tail = "[0000:0000] 00"
        devices = element(
            "PCIDev", details, pci_busid=f"0000:{bus:02x}:00.0", pci_type=f"{card.pci_type} {tail}"
        )
        if self.node.nics and index % 2 == 0:
            port = [info("Port1State", "4"), info("Port1LID", f"0x{index + 1:x}")]
            fabric = element("OSDev", port, name=f"mlx5_{index // 2}", osdev_type=3)
            address = f"0000:{bus + 1:02x}:00.0"
            devices += element("PCIDev", fabric, pci_busid=address, pci_type=f"0207 [15b3:1021] {tail}")
        return element(
            "Bridge", devices, bridge_type="0-1", depth=0, bridge_pci=f"0000:[{bus:02x}-{bus + 1:02x}]"
        )

    def domain(self, numa: int) -> list[str]:
        place = self.place([numa])
        lines: list[str] = []
        for memory in self.memories(numa):
            own = place | {"nodeset": bitmap([memory]), "complete_nodeset": bitmap([memory])}
            lines += element("NUMANode", (), os_index=memory, local_memory=64 << 30, **own)
        for core in self.cores(numa):
            cpus, memories = self.core_cpus(core), self.memories(numa)
            threads = [
                line for cpu in cpus for line in element("PU", (), os_index=cpu, **sets([cpu], memories))
            ]
            lines += element("Core", threads, os_index=core, **sets(cpus, memories))
        for index, (card, home) in enumerate(self.node.cards):
            lines += self.slot(index, card) if home == numa else []
        return lines if self.node.numa_per_socket == 1 else element("Group", lines, **place)

    def xml(self) -> str:
        sockets: list[str] = []
        for socket in range(self.node.sockets):
            domains = range(socket * self.node.numa_per_socket, (socket + 1) * self.node.numa_per_socket)
            inside = [line for numa in domains for line in self.domain(numa)]
            sockets += element("Package", inside, os_index=socket, **self.place(domains))
        whole = self.place(range(self.domains))
        allowed = {"allowed_cpuset": whole["cpuset"], "allowed_nodeset": whole["nodeset"]}
        machine = element("Machine", sockets, os_index=0, **whole, **allowed)
        head = ['<?xml version="1.0" encoding="UTF-8"?>', '<!DOCTYPE topology SYSTEM "hwloc2.dtd">']
        return "\n".join([*head, '<topology version="2.0">', *machine, "</topology>", ""])


def to_xml(node: Node) -> str:
    return Writer(node).xml()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NODES)
    print(to_xml(NODES[parser.parse_args().name]), end="")
