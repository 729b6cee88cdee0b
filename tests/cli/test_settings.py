import pytest
from sandbox import ROOT, assert_refused

SAMPLE = (ROOT / "tests/samples/settings-v1.toml").read_text()


def first_seat(box, *flags, **options):
    return box.plan(*flags, **options)["seats"][0]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n").rstrip(),
        lambda text: text.replace("mem-limit", "Mem_Limit").replace('"near"', '"NEAR"'),
    ],
)
def test_version_1_as_people_save_it(box, save):
    box.use_node("sixteen-cores")
    box.write(".config/gpuseat/config.toml", save(SAMPLE))
    seat = first_seat(box, "-n", 2)
    assert (seat["gpus"][0]["index"], seat["cpus"], seat["share"]) == (2, "8-9", 50)
    assert seat["env"]["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] == "0=4G"
    assert (seat["env"]["CUDA_DEVICE_MAX_CONNECTIONS"], seat["env"]["CUDA_VISIBLE_DEVICES"]) == ("4", "0")


def test_flag_then_variable_then_user_file_then_site_file(box):
    env = {"GPUSEAT_SITE": box.write("site.toml", "share = 13")}
    assert first_seat(box, env=env)["share"] == 13
    box.write(".config/gpuseat/config.toml", "share = 25")
    assert first_seat(box, env=env)["share"] == 25
    env["GPUSEAT_SHARE"] = "50"
    assert first_seat(box, env=env)["share"] == 50
    assert first_seat(box, "--share=90", env=env)["share"] == 90
    assert first_seat(box, "--mps", "off", env=env)["share"] is None


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\nmps = off", ["line 2", "quotes"]),
        ("\n\nshar = 50", ["line 3", "'shar' is not a setting"]),
        ('mps = "maybe"', ["line 1", "auto, on, off"]),
        ("version = 2", ["version 1 only"]),
        ('version = "1"', ["without quotes"]),
        ("a." * 100000 + "a = 1", ["dots"]),
        ("#" * (2 << 20), ["limit of 1 MiB"]),
    ],
    ids=lambda value: value[0][:20],
)
def test_a_broken_file_is_refused_with_its_line(box, content, words):
    assert_refused(box.gpuseat("plan", "--config", box.write("my.toml", content)), "my.toml", *words)
