"""A task with a page, and the engine's side of it."""

import json
import subprocess
import time


class Task:
    """Around a page-console that was started with pipes for its three streams."""

    def __init__(self, console):
        self.console = console

    def order(self, *orders):
        """Returns the page as it is afterwards."""
        self.console.stdin.write("".join(f"{order}\n" for order in (*orders, "read")))
        self.console.stdin.flush()
        return json.loads(self.console.stdout.readline())

    def when(self, condition):
        give_up = time.monotonic() + 120
        while not condition(page := self.order()):
            assert time.monotonic() < give_up, page
            time.sleep(0.005)
        return page

    def line(self):
        return self.console.stderr.readline().strip()

    def finish(self):
        """The task's status, what it wrote, and the last reading."""
        self.console.stdin.close()
        said = self.console.stderr.read()
        page = json.loads(self.console.stdout.read())
        return self.console.wait(), said, page


PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
