"""`metrics.jsonl` and TensorBoard events."""

import json
import math
import struct
import time
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from cdcgen_jax import hosts
from cdcgen_jax.run import files
from cdcgen_jax.run.folder import RunFolder

EVENTS = "events.out.tfevents."


class MetricsLog:
    """A few hundred rows a stage. Files are replaced whole: buckets cannot append, and no line is ever torn."""

    def __init__(self, folder: RunFolder, resumed_at: int) -> None:
        """Forgets what was logged after step `resumed_at`, which training is about to repeat."""
        self._folder = folder
        self.rows = [row for row in folder.read_metrics() if row["step"] <= resumed_at]
        self._events = [_record(Event(wall_time=time.time(), file_version="brain.Event:2"))]
        self._events_file = folder.tensorboard / f"{EVENTS}{int(time.time())}.{resumed_at:09d}"
        # TensorBoard drops earlier events from this step on when it meets a session's start.
        restart = Event(wall_time=time.time(), step=resumed_at + 1)
        restart.session_log.status = restart.session_log.START
        self._events.append(_record(restart))

    def add(self, stage: str, step: int, values: dict[str, float]) -> None:
        """`step` counts over all stages."""
        finite: dict[str, Any] = {k: round(v, 6) if math.isfinite(v) else None for k, v in values.items()}
        self.rows.append({"stage": stage, "step": step, **finite})
        scalars = [Summary.Value(tag=f"{stage}/{name}", simple_value=value) for name, value in values.items()]
        self._events.append(_record(Event(wall_time=time.time(), step=step, summary=Summary(value=scalars))))

    def flush(self) -> None:
        if hosts.is_lead():
            files.write_whole(
                self._folder.metrics_file, "".join(json.dumps(r) + "\n" for r in self.rows).encode()
            )
            files.write_whole(self._events_file, b"".join(self._events))


def _record(event: Event) -> bytes:
    """The event framed as a TFRecord."""
    payload = event.SerializeToString()
    length = struct.pack("<Q", len(payload))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, payload))
