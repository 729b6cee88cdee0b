#!/usr/bin/env python3
"""Simulates DHFR in water with OpenMM on one GPU (PME, 4 fs steps), and prints ns/day.

The structure is 5dfr_solv-cube_equil.pdb, from the benchmarks that come with OpenMM.
"""

import argparse
import ctypes
import json
import os
import sys
import time
from pathlib import Path

import openmm
from openmm import app, unit

KELVIN = 300
STEP_NS = 4e-6


def is_mps_client() -> bool:
    mps_enabled = 133  # CU_DEVICE_ATTRIBUTE_MPS_ENABLED
    value = ctypes.c_int(0)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute(ctypes.byref(value), mps_enabled, 0)
    return value.value == 1


def meet(directory: Path, copies: int) -> None:
    """Copies must be timed together, or the first would have the GPU to itself for a while."""
    (directory / str(os.getpid())).touch()
    give_up = time.monotonic() + 120
    while len(list(directory.iterdir())) < copies:
        if time.monotonic() > give_up:
            sys.exit("the other copies did not come")
        time.sleep(0.002)


def build_model(pdb: str) -> tuple[openmm.System, list[openmm.Vec3]]:
    structure = app.PDBFile(pdb)
    system = app.ForceField("amber99sb.xml", "tip3p.xml").createSystem(
        structure.topology,
        nonbondedMethod=app.PME,
        nonbondedCutoff=0.9,
        constraints=app.HBonds,
        hydrogenMass=1.5 * unit.amu,
    )
    return system, structure.positions.value_in_unit(unit.nanometer)


def load_model(path: str) -> tuple[openmm.System, list[openmm.Vec3]]:
    if not path.endswith(".json"):
        return build_model(path)
    saved = json.loads(Path(path).read_text())
    return openmm.XmlSerializer.deserialize(saved["system"]), [openmm.Vec3(*at) for at in saved["positions"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structure", help="the PDB file, or what --save made of it")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--steps", type=int, help="run this many steps, however long they take")
    parser.add_argument("--save", metavar="FILE.json", help="only save the model, which then loads faster")
    options = parser.parse_args()

    system, positions = load_model(options.structure)
    if options.save:
        model = {"system": openmm.XmlSerializer.serialize(system), "positions": positions}
        Path(options.save).write_text(json.dumps(model))
        return 0
    integrator = openmm.LangevinMiddleIntegrator(KELVIN, 1, STEP_NS * 1000)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("CUDA"))
    context.setPositions(positions)
    context.setVelocitiesToTemperature(KELVIN)
    integrator.step(200)
    context.getState(getEnergy=True)
    if "GPUSEAT_MEETING_DIR" in os.environ:
        meet(Path(os.environ["GPUSEAT_MEETING_DIR"]), int(os.environ["GPUSEAT_MEETING_SIZE"]))

    start, steps = time.monotonic(), 0
    while steps < options.steps if options.steps else time.monotonic() - start < options.seconds:
        integrator.step(100)
        steps += 100
    energy = context.getState(getEnergy=True).getKineticEnergy()
    rate = steps * STEP_NS / (time.monotonic() - start) * 86400

    freedom = 3 * system.getNumParticles() - system.getNumConstraints() - 3
    kelvin = (2 * energy / (freedom * unit.MOLAR_GAS_CONSTANT_R)).value_in_unit(unit.kelvin)
    sound = abs(kelvin - KELVIN) < 30
    verdict = "ok" if sound else "WRONG"
    print(f"dhfr: {rate:.1f} ns/day mps_clients={int(is_mps_client())} kelvin={kelvin:.0f} check={verdict}")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
