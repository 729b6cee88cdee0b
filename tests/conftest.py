import contextlib

import pytest

pytest.register_assert_rewrite("sandbox", "installation", "terminal")
collect_ignore = ["gpu"]


@pytest.fixture
def box():
    from sandbox import Sandbox

    with contextlib.closing(Sandbox()) as sandbox:
        yield sandbox
