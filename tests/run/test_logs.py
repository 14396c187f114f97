import math

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter

from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.logs import MetricsLog


def log_steps(folder, resumed_at, losses):
    log = MetricsLog(folder, resumed_at)
    for step, loss in losses.items():
        log.add("align", step, {"loss": loss})
    log.flush()


def test_resuming_forgets_repeated_steps_and_a_torn_line(tmp_path):
    folder = RunFolder(tmp_path)
    log_steps(folder, 0, {10: 1.0, 20: 2.0})
    with open(folder.metrics_file, "a") as file:
        file.write('{"stage": "al')
    log_steps(folder, 10, {20: 3.0, 30: math.nan})
    assert [(row["step"], row["loss"]) for row in folder.read_metrics()] == [(10, 1.0), (20, 3.0), (30, None)]


def test_events_are_framed_as_tensorboard_expects_and_mark_a_restart(tmp_path):
    folder = RunFolder(tmp_path / "run")
    log_steps(folder, 10, {20: 0.5})
    [file] = folder.tensorboard.iterdir()
    rest, payloads = file.read_bytes(), []
    while rest:
        length = int.from_bytes(rest[:8], "little")
        payloads.append(rest[12 : 12 + length])
        rest = rest[16 + length :]
    version, restart, scalars = map(Event.FromString, payloads)
    assert "tfevents" in file.name and version.file_version == "brain.Event:2"
    assert (restart.step, restart.session_log.status) == (11, SessionLog.START)
    assert [(scalars.step, v.tag, v.simple_value) for v in scalars.summary.value] == [(20, "align/loss", 0.5)]

    writer = RecordWriter(str(tmp_path / "expected"))
    for payload in payloads:
        writer.write(payload)
    writer.close()
    assert file.read_bytes() == (tmp_path / "expected").read_bytes()
