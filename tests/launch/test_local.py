"""The launcher with a stand-in for Python. tests/pipeline/test_many_devices.py runs real jobs through it."""

import shlex

import pytest

ONE_FAILS = """
sys.exit(2) if "--process_id={failing}" in arguments else time.sleep(600)
"""


def test_each_process_gets_the_arguments_and_its_place(stand_ins, awkward):
    stand_ins.add("python3")
    assert stand_ins.launch("local.sh", "3", *awkward, PORT="5000").returncode == 0
    shared = [
        "python3",
        "-m",
        "cdcgen_jax.main",
        *awkward,
        "--coordinator=127.0.0.1:5000",
        "--num_processes=3",
    ]
    assert sorted(stand_ins.calls()) == [[*shared, f"--process_id={index}"] for index in range(3)]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_stops_the_other_processes(stand_ins, failing):
    stand_ins.add("python3", ONE_FAILS.format(failing=failing))
    assert stand_ins.launch("local.sh", "2", "--config=quickstart", PORT="5000").returncode == 2


def test_a_dry_run_shows_one_gpu_for_each_process(stand_ins):
    stand_ins.add("python3")
    printed = stand_ins.launch("local.sh", "--dry-run", "--gpus", "2", "--source=a b", PORT="5000").stdout
    commands = [shlex.split(line) for line in printed.splitlines()]
    assert [(words[1], words[5]) for words in commands] == [
        (f"JAX_LOCAL_DEVICE_IDS={index}", "--source=a b") for index in range(2)
    ]
    assert stand_ins.calls() == []


@pytest.mark.parametrize("arguments", [[], ["2"], ["0", "--config=a"], ["--config=a", "2"]])
def test_a_missing_count_or_command_shows_the_usage(stand_ins, arguments):
    result = stand_ins.launch("local.sh", *arguments)
    assert result.returncode == 2 and "Usage" in result.stderr
