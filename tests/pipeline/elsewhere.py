"""Takes ten more steps of each stopped run, and samples, on whatever devices this process has.

python -m tests.pipeline.elsewhere FOLDER STEPS_PER_DISPATCH [COORDINATOR PROCESSES INDEX]
"""

import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from cdcgen_jax import api, hosts, main
from cdcgen_jax.training import loop
from tests.pipeline import runs

LABELS = ["zero", "one", "seven"] * 400


def go_on(folder, stride):
    for stage in runs.STAGES:
        with mock.patch.object(loop, "steps_per_dispatch", lambda: stride):
            # Only one host gets the signal, and all must stop.
            last = jax.process_index() == jax.process_count() - 1
            runs.train_until(stage, runs.MIDDLE[stage] + 10, folder / stage, signalled=last)
    samples = api.load(folder / "finished").sample(LABELS)
    _, message = main.outcome(
        [f"--workdir={folder / 'new'}", "--source=a", "--target=b", "--config.batch_size=33"]
    )
    np.savez(
        folder / f"{jax.process_index()}.npz", samples=samples, devices=jax.device_count(), refusal=message
    )


if __name__ == "__main__":
    if cluster := sys.argv[3:]:
        hosts.join_hosts(cluster[0], int(cluster[1]), int(cluster[2]))
    go_on(Path(sys.argv[1]), int(sys.argv[2]))
