import shlex

import pytest

WORKDIR = "--workdir=gs://bucket/run"
GCLOUD = """
states = pathlib.Path("states")
if "list" in arguments:
    now, _, rest = states.read_text().partition(",")
    states.write_text(rest)
    sys.exit(1) if now == "broken" else print(now)
"""


@pytest.fixture
def pod(stand_ins):
    stand_ins.add("gcloud", GCLOUD)
    stand_ins.add("python3")

    def launch(*arguments, states="", **settings):
        (stand_ins.folder / "states").write_text(states)
        settings = {"TPU_NAME": "pod", "ZONE": "somewhere-a", "POLL_SECONDS": "0"} | settings
        return stand_ins.launch("tpu_pod.sh", *arguments, **settings)

    return launch


def verbs(calls):
    return " ".join(call[4] if call[0] == "gcloud" else call[3] for call in calls)


def remote_command(call):
    assert "--worker=all" in call
    return next(word for word in call if word.startswith("--command=")).removeprefix("--command=")


def test_create_requests_a_spot_tpu_and_waits_for_it(pod, stand_ins):
    result = pod(
        "create", states="WAITING_FOR_RESOURCES,PROVISIONING,ACTIVE", ACCELERATOR="v6e-16", PROJECT="p"
    )
    assert result.returncode == 0
    assert verbs(stand_ins.calls()) == "create list list list"
    assert shlex.join(stand_ins.calls()[0]) == (
        "gcloud compute tpus queued-resources create pod --node-id=pod --accelerator-type=v6e-16 "
        "--runtime-version=v2-alpha-tpuv6e --spot --zone=somewhere-a --project=p"
    )


def test_install_copies_a_wheel_of_the_checkout_and_the_data(pod, stand_ins):
    assert pod("install", DATA="my photos").returncode == 0
    build, wheel, data, install = stand_ins.calls()
    assert build[:4] == ["python3", "-m", "pip", "wheel"]
    assert data[4:9] == ["scp", "--recurse", "my photos", "pod:", "--worker=all"]
    name = wheel[5].rpartition("/")[2]
    assert name.startswith("cdcgen_jax-") and name.endswith("-py3-none-any.whl")
    assert shlex.split(remote_command(install))[-1] == f"./{name}[tpu,gcs]"


def test_arguments_reach_the_workers_as_they_were_typed(pod, stand_ins, awkward):
    assert pod("run", WORKDIR, *awkward).returncode == 0
    stand_ins.add("flock")
    stand_ins.execute("sh", "-c", remote_command(stand_ins.calls()[0]) + " wait")
    assert stand_ins.calls()[1][3:] == ["cdcgen-venv/bin/cdcgen", WORKDIR, *awkward, "--distributed"]


@pytest.mark.parametrize(
    ("states", "status", "expected"),
    [
        ("ACTIVE", 0, "list ssh"),
        ("SUSPENDING,SUSPENDED,ACTIVE", 0, "list list delete create list wheel scp ssh ssh"),
        (",ACTIVE", 0, "list create list wheel scp ssh ssh"),
        ("PROVISIONING,ACTIVE", 0, "list list wheel scp ssh ssh"),
        (",FAILED", 2, "list create list"),
        ("broken", 1, "list"),
    ],
)
def test_resume_does_what_the_state_calls_for(pod, stand_ins, states, status, expected):
    assert pod("resume", WORKDIR, states=states).returncode == status
    assert verbs(stand_ins.calls()) == expected


def test_logs_and_delete(pod, stand_ins):
    pod("logs", "3")
    pod("delete")
    logs, delete = stand_ins.calls()
    assert "--worker=3" in logs and "cdcgen.log" in logs[-2]
    assert delete[3:8] == ["queued-resources", "delete", "pod", "--force", "--quiet"]


def test_a_dry_run_prints_every_call_and_makes_none(pod, stand_ins):
    lines = pod("--dry-run", "resume", WORKDIR, "--source=a b").stdout.splitlines()
    assert verbs(map(shlex.split, lines)) == "delete create wheel scp ssh ssh"
    assert "--source=a b" in shlex.split(remote_command(shlex.split(lines[-1])))
    assert stand_ins.calls() == []


@pytest.mark.parametrize(
    ("arguments", "settings", "complaint"),
    [
        (["run", "--config=quickstart"], {}, "--workdir=gs://"),
        (["create"], {"ACCELERATOR": "v9-8"}, "Set RUNTIME"),
        (["delete"], {"TPU_NAME": "My Pod"}, "TPU_NAME takes"),
        (["delete"], {"ZONE": ""}, "Usage"),
        (["delete", "--dry-run"], {}, "Usage"),
    ],
)
def test_mistakes_are_refused_before_any_call(pod, stand_ins, arguments, settings, complaint):
    result = pod(*arguments, **settings)
    assert result.returncode == 2 and complaint in result.stderr
    assert stand_ins.calls() == []
