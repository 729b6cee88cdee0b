"""A real terminal, by way of a tmux server of the sandbox's own."""

import shlex

from sandbox import wait_until


class Terminal:
    def __init__(self, box, command, columns=120, rows=30, env=None):
        self.box = box
        script = f"{shlex.join(map(str, command))}; echo status=$?; stty -a; sleep 600"
        size = ["-x", columns, "-y", rows]
        self.tmux("new-session", "-d", *size, script, env={"LANG": "C.UTF-8"} | (env or {}))

    def tmux(self, *arguments, env=None):
        command = ["/usr/bin/tmux", "-u", "-f", "/dev/null", "-S", self.box.path / "tmux", *arguments]
        result = self.box.call(command, env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, *texts, without=None):
        def showing():
            screen = self.screen()
            return all(text in screen for text in texts) and not (without and without in screen) and screen

        screen = wait_until(showing)
        assert screen, self.screen()
        return screen

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)
