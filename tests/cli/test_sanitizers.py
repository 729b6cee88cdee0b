"""What a sanitizer finds in a process that nobody watches must still fail the test."""

import os
import signal

import pytest
from sandbox import SANITIZED, wait_until

pytestmark = pytest.mark.skipif(not SANITIZED, reason="only with sanitizers")


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT], ids=["a wild pointer", "UBSan's abort"])
@pytest.mark.parametrize("name", ["gpuseat-keeper", "gpuseat-guard"])
def test_a_fault_in_a_helper_process_is_reported(box, name, number):
    box.use_driver(1)
    box.start_app("--reserve=1/2")
    pid = box.pid_of(name)
    os.kill(pid, number)
    assert wait_until(lambda: pid not in box.processes())
    assert ["Sanitizer" in report for report in box.take_sanitizer_reports()] == [True]
