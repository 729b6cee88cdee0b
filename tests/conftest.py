import contextlib
import fcntl
import signal

import pytest

pytest.register_assert_rewrite("sandbox", "installation", "terminal")
collect_ignore = ["gpu"]

# nohup and & leave signals ignored, which the programs under test would inherit. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def box():
    from sandbox import Sandbox

    with contextlib.closing(Sandbox()) as sandbox:
        yield sandbox


@pytest.fixture(autouse=True)
def turn(request, tmp_path_factory):
    """Keeps the other workers waiting during a test that is marked `alone`."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if hasattr(request.config, "workerinput") else own
    with open(common / "running", "w") as running:
        # Later tests queue at the gate, or one that wants to be alone would never get its turn.
        with open(common / "gate", "w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            fcntl.flock(running, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield
