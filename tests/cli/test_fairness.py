"""How users take turns, the site's caps and administrators, and programs that have no reservation."""

import json
import os

import pytest
from contention import USERS, as_user, open_to_users
from reservations import attempt, entry_of, gpus_of, needs_root, queue, request
from sandbox import GPUSEAT, assert_refused, wait_until

ADMINS = 61100


@pytest.fixture(autouse=True)
def two_gpus(box):
    box.use_driver(2)


class User:
    def __init__(self, box, number, *groups):
        self.box = box
        self.program = box.path / "gpuseat" if (box.path / "gpuseat").exists() else open_to_users(box)
        self.options = as_user(USERS[number], *groups) | {
            "env": {"XDG_STATE_HOME": f"{box.path}/state{number}"}
        }

    def call(self, *arguments):
        return self.box.call([self.program, *arguments], **self.options)

    def submit(self, *arguments):
        result = self.call("submit", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def request(self, *arguments):
        return request(self.box, *arguments, gpuseat=self.program, **self.options)


def set_rules(box, text):
    box.env["GPUSEAT_SITE"] = box.write("site.toml", f"[reserve]\n{text}\n")


def holders(box):
    return [one["id"] for one in queue(box)["holders"]]


@needs_root
def test_a_job_behind_anothers_200_starts_at_the_next_free_card(box):
    heavy, light = User(box, 0), User(box, 1)
    sweep = [heavy.submit("--", "sleep", 600) for _ in range(200)]
    assert wait_until(lambda: set(holders(box)) == set(sweep[:2]))
    job = light.submit("--", "sleep", 600)
    first, second = queue(box)["waiters"][:2]
    assert (first["id"], second["id"]) == (job, sweep[2])
    assert f"behind {job} (a user who holds less)" in second["reason"]
    heavy.call("queue", "cancel", sweep[0])
    assert wait_until(lambda: len(holders(box)) == 2)
    assert set(holders(box)) == {sweep[1], job}
    light.call("queue", "cancel", job)
    assert wait_until(lambda: set(holders(box)) == set(sweep[1:3]))


@needs_root
def test_of_users_who_hold_nothing_the_one_who_has_had_less_goes_first(box):
    box.use_driver(1)
    heavy, light = User(box, 0), User(box, 1)
    running, earlier, later = heavy.request(1), heavy.request(1), light.request(1)
    running.kill()
    assert wait_until(lambda: [one["pid"] for one in queue(box)["holders"]] == [later.pid])
    later.kill()
    assert gpus_of(earlier) == "0"


@needs_root
@pytest.mark.parametrize(
    ("rule", "words"), [("max-gpus = 1", "1 of the 1 GPU"), ("max-jobs = 1", "1 reservation")]
)
def test_a_cap_holds_back_its_user_and_nobody_else(box, rule, words):
    set_rules(box, rule)
    first, second = User(box, 0), User(box, 1)
    running, capped = first.request(1), first.request(1, "--priority=5")
    assert f"its user holds {words}" in entry_of(box, capped)["reason"]
    assert gpus_of(second.request(1)) == "1"
    running.kill()
    assert gpus_of(capped) == "0"


@pytest.mark.parametrize(
    ("rule", "amount", "word"),
    [
        ("max-gpus = 1", "2", "more than the site lets one user hold"),
        ("max-gpus = 0", "1", "line 2"),
        ('max-jobs = "many"', "1", "line 2"),
        ('admins = "no such group"', "1", "line 2"),
        ("", "2-1", "not a range"),
        ("", "0-2", "not a range"),
    ],
)
def test_bad_rules_and_amounts_are_named(box, rule, amount, word):
    set_rules(box, rule)
    assert_refused(attempt(box, amount), word)


@needs_root
@pytest.mark.parametrize("by_root", [True, False])
def test_an_administrator_cancels_anyones_request(box, by_root):
    set_rules(box, "" if by_root else f"admins = {ADMINS}")
    owner, other, admin = User(box, 0), User(box, 1), User(box, 2, ADMINS)
    running, waiting = owner.request(2), owner.request(1)
    jobs = [owner.submit("--", "true") for _ in range(3)]
    ids = [jobs[2], jobs[0], entry_of(box, waiting)["id"], entry_of(box, running)["id"]]
    assert_refused(other.call("queue", "cancel", ids[-1]), "another user's")
    for name in ids:
        result = (box.gpuseat if by_root else admin.call)("queue", "cancel", name[:7])
        assert result.returncode == 0, result.stderr
    for process in (running, waiting):
        assert f"cancelled by {'root' if by_root else USERS[2]}" in process.communicate()[1]
    assert owner.call("queue", "wait", jobs[1]).returncode == 0
    history = json.loads(owner.call("queue", "history", "--json").stdout)["jobs"]
    assert [job["state"] for job in history] == ["cancelled", "done", "cancelled"]
    assert not list(box.path.glob("reserve/gpuseat-cancel-*"))


@needs_root
def test_a_notice_from_someone_without_the_right_cancels_nothing(box):
    set_rules(box, f"admins = {ADMINS}")
    owner = User(box, 0)
    name = entry_of(box, owner.request(1, "--time-limit=1h"))["id"]
    os.chown(box.write(f"reserve/gpuseat-cancel-{name}", ""), USERS[1], USERS[1])
    assert "not suspended" in owner.call("queue", "resume", name).stderr
    assert owner.call("queue", "suspend", name).returncode == 125, (
        "its guard has looked, and there is no driver"
    )
    assert "\ncancel" not in (box.path / f"reserve/gpuseat-request-{name}").read_text()


def test_a_range_starts_on_what_is_free(box):
    box.use_driver(4)
    assert [attempt(box, amount).stdout for amount in ("any", "1-2")] == ["0,1,2,3\n", "0,1\n"]
    request(box, 1)
    assert attempt(box, "2-8").stdout == "1,2,3\n"
    assert_refused(attempt(box, "4-8"), "not free")


def test_the_sites_default_does_not_shrink_a_batch(box):
    set_rules(box, "default = 1")
    box.start([GPUSEAT, "batch", "--per-gpu=1", box.write("tasks", "sleep 600\n" * 4)])
    assert len(wait_until(lambda: queue(box)["holders"])[0]["gpus"]) == 2


def test_an_outsider_is_named_and_its_owner_claims_the_card_before_those_who_wait(box):
    outsider = box.start_sleeper("train")
    box.set_load("", f"util=90 process={outsider.pid}:5000")
    (listed,) = queue(box)["outsiders"]
    assert (listed["pid"], listed["gpu"]["index"], listed["memory_mib"]) == (outsider.pid, 1, 5000)
    assert f"{outsider.pid}  blocks  1" in box.succeed("queue")
    assert_refused(box.gpuseat("queue", "claim", os.getpid()), "uses no GPU")
    waiter = request(box, 2)
    name = box.succeed("queue", "claim", outsider.pid).strip()
    assert (entry_of(box, outsider)["id"], queue(box)["outsiders"]) == (name, [])
    box.set_load("", "")
    assert_refused(attempt(box, 1, "--gpus=1"), name)
    outsider.kill()
    assert gpus_of(waiter) == "0,1"


@needs_root
def test_only_its_owner_claims_a_programs_card(box):
    outsider = box.start_sleeper()
    box.set_load(f"process={outsider.pid}:5000", "")
    assert_refused(User(box, 0).call("queue", "claim", outsider.pid), "another user's")


def test_a_card_is_held_without_a_program_until_its_time_ends_or_it_is_cancelled(box):
    name = box.succeed("queue", "hold", "1h", "--reserve=2").strip()
    assert_refused(attempt(box, 1), name)
    assert_refused(box.gpuseat("queue", "hold", "1h", "--no-wait"), "not free")
    assert_refused(box.gpuseat("queue", "hold", "soon"), "soon")
    interrupted = box.start([GPUSEAT, "queue", "hold", "1h"])
    assert "waits for 1 GPU" in interrupted.stderr.readline()
    interrupted.terminate()
    box.succeed("queue", "cancel", name)
    box.succeed("queue", "hold", "1s")
    box.assert_clean()
