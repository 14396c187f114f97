import shlex

import pytest

UNTIL_CANCELLED = """
os.kill(os.getppid(), signal.SIGUSR1)
while not os.path.exists("cancelled"):
    time.sleep(0.01)
sys.exit(143)
"""


@pytest.fixture
def job(stand_ins):
    stand_ins.add("scontrol")
    stand_ins.add("scancel", "pathlib.Path('cancelled').touch()")

    def launch(srun, *arguments, tasks="8"):
        stand_ins.add("srun", srun)
        return stand_ins.launch("slurm.sh", *arguments, SLURM_JOB_ID="42", SLURM_NTASKS=tasks)

    return launch


@pytest.mark.parametrize("status", [0, 2, 143])
def test_a_job_that_ends_in_time_keeps_its_arguments_and_status(job, stand_ins, awkward, status):
    assert job(f"sys.exit({status})", *awkward).returncode == status
    [call] = stand_ins.calls()
    assert call[call.index("cdcgen") + 1 :] == [*awkward, "--distributed"]


def test_at_the_time_limit_the_tasks_are_stopped_and_the_job_is_requeued(job, stand_ins):
    assert job(UNTIL_CANCELLED, "--config=quickstart").returncode == 0
    assert stand_ins.calls()[1:] == [["scancel", "--signal=TERM", "42"], ["scontrol", "requeue", "42"]]


def test_a_dry_run_of_one_task_prints_a_plain_command(job, stand_ins):
    printed = shlex.split(job("", "--dry-run", "--source=a b", tasks="1").stdout)
    assert (printed[0], printed[-2:]) == ("srun", ["cdcgen", "--source=a b"])
    assert stand_ins.calls() == []


def test_outside_slurm_it_says_to_use_sbatch(stand_ins):
    result = stand_ins.launch("slurm.sh", "--config=quickstart")
    assert result.returncode == 2 and "sbatch" in result.stderr
