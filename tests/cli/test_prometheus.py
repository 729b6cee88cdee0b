"""`top --prometheus`, read by the real promtool, node_exporter and Prometheus on the loopback device."""

import json
import re
import socket
import urllib.error
import urllib.parse
import urllib.request

import pytest
from reservations import entry_of, request
from sandbox import FULL_LOAD, GPUSEAT, ROOT, SMALL_LOAD, assert_refused, wait_until

SHIPPED = ROOT / "packaging/monitoring"
ONCE = ["top", "--count=1", "--interval=0.12", "--prometheus"]
# With what a label makes of them. The last two become one.
NAMES = {
    'a"} 1\nup{b="': 'a"} 1?up{b="',
    "back\\": "back\\",
    "\\n#,=\t{x}": "\\n#,=?{x}",
    "éééééééé": "ééééééé\ufffd",
    "\udced\udca0\udc80": "\ufffd" * 3,
    "x\udcff": "x\ufffd",
    "x\udcfe": "x\ufffd",  # noqa: F601
}


def series(text):
    return {
        name: float(value)
        for name, _, value in (
            line.rpartition(" ") for line in text.splitlines() if line.startswith("gpuseat")
        )
    }


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def get(address, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{address}{path}"
        ) as reply:
            return reply.read().decode()
    except urllib.error.URLError:
        return ""


def test_cards_jobs_holders_and_the_queue(box):
    box.use_driver(2)
    holder = request(box, "1/4", "--gpus=0", "--mps=off")
    request(box, 2)
    assert wait_until(lambda: entry_of(box, holder)["command"] == "sleep 600")
    name, user = entry_of(box, holder)["id"], entry_of(box, holder)["user"]
    stranger = box.start_sleeper("solver", env={"SLURM_JOB_ID": "77"})
    box.set_load(
        f"gpm11=-1 {SMALL_LOAD.replace('gpm11=2', '')} client={holder.pid}:512", f"process={stranger.pid}:1"
    )
    found = series(box.succeed(*ONCE, "-"))
    holding = f'gpu="0",user="{user}",job_id="{name}"'
    expected = {
        'gpuseat_gpu_sm_active_ratio{gpu="0"}': 0.21,
        'gpuseat_gpu_sm_occupancy_ratio{gpu="0"}': 0.01,
        'gpuseat_gpu_utilisation_ratio{gpu="0"}': 0.91,
        'gpuseat_gpu_memory_used_bytes{gpu="0"}': 600 << 20,
        'gpuseat_gpu_mps_clients{gpu="0"}': 1,
        'gpuseat_gpu_fp64_active_ratio{gpu="0"}': None,
        'gpuseat_gpu_reserved_ratio{gpu="0"}': 0.25,
        'gpuseat_gpu_used_but_not_reserved{gpu="1"}': 0,
        f'gpuseat_holder_gpu_ratio{{{holding},command="sleep"}}': 0.25,
        f'gpuseat_job_processes{{gpu="1",user="{user}",job_id="77",command="solver"}}': 1,
        f'gpuseat_user_waiting_gpus{{user="{user}"}}': 2,
        "gpuseat_queue_waiters": 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert [
        value for key, value in found.items() if key.startswith(f"gpuseat_job_memory_used_bytes{{{holding}")
    ] == [512 << 20]


def test_hostile_names_reach_prometheus_as_text_and_the_dashboard_finds_its_data(box):
    box.use_driver(2)
    apps = [box.start_sleeper(name) for name in NAMES]
    holder = box.start([GPUSEAT, "run", "--reserve=1", "--", box.path / next(iter(NAMES)), 600])
    assert wait_until(lambda: (entry_of(box, holder) or {}).get("gpus"))
    request(box, 2)
    box.set_load(FULL_LOAD + "".join(f" process={app.pid}:5" for app in apps), "")
    box.succeed(*ONCE, "gpuseat.prom", umask=0o077)
    assert (box.path / "gpuseat.prom").stat().st_mode & 0o777 == 0o644
    checked = box.call(["sh", "-c", "promtool check metrics < gpuseat.prom"])
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")

    exporter, server = free_address(), free_address()
    collector = ["--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory=."]
    box.start(["prometheus-node-exporter", f"--web.listen-address={exporter}", *collector])
    scrape = {"job_name": "node", "scrape_interval": "500ms", "static_configs": [{"targets": [exporter]}]}
    box.write("prometheus.yml", json.dumps({"scrape_configs": [scrape]}))
    box.start(
        [
            "prometheus",
            f"--web.listen-address={server}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ]
    )
    served = wait_until(lambda: get(exporter, "/metrics"))
    assert "\nnode_textfile_scrape_error 0\n" in served
    assert len(series(served)) == len(series((box.path / "gpuseat.prom").read_text()))

    def ask(query):
        answer = get(server, "/api/v1/query?" + urllib.parse.urlencode({"query": query}))
        return answer and json.loads(answer)["data"]["result"]

    jobs = wait_until(lambda: ask("gpuseat_job_processes"))
    assert {job["metric"]["command"] for job in jobs} == set(NAMES.values())
    assert sum(int(job["value"][1]) for job in jobs) == len(NAMES)
    for panel in json.loads((SHIPPED / "grafana-dashboard.json").read_text())["panels"]:
        assert all(ask(target["expr"].replace("$node", ".*")) for target in panel["targets"]), panel["title"]
    manual = (ROOT / "docs/administering.md").read_text()
    assert [name for name in re.findall(r"# TYPE gpuseat_(\w+)", served) if f"`{name}`" not in manual] == []


def test_the_units_command_replaces_the_file_whole(box):
    box.use_driver(1)
    unit = (SHIPPED / "gpuseat-prometheus.service").read_text()
    command = re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1].replace("${FILE}", "text/gpuseat.prom")
    file = box.path / "text/gpuseat.prom"
    file.parent.mkdir()
    top = box.start([*command.split(), "--interval=0.12"])
    assert wait_until(file.exists)
    with file.open() as first:
        box.set_load(FULL_LOAD)
        assert wait_until(
            lambda: series(file.read_text()).get('gpuseat_gpu_sm_active_ratio{gpu="0"}') == 0.97
        )
        assert series(first.read())['gpuseat_gpu_sm_active_ratio{gpu="0"}'] == 0
    top.terminate()
    top.wait()
    assert [path.name for path in file.parent.glob("*.prom")] == [file.name]


def test_without_a_driver_the_file_says_so(box):
    found = series(box.succeed(*ONCE, "-"))
    assert (found['gpuseat_gpu_up{gpu="0"}'], found["gpuseat_gpus"]) == (0, 1)
    assert not [name for name in found if "utilisation" in name]


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["absent/a.prom"], "cannot write"),
        (["."], "not a plain file"),
        (["a", "--json"], "both"),
        (["a", "--job=1"], "both"),
    ],
)
def test_bad_options(box, flags, word):
    assert_refused(box.gpuseat(*ONCE, *flags), word)
