"""How long after its launch `mnist_usps` first has a model whose translations keep their class."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.processes import CDCGEN, setting_flags
from benchmarks.speed.results import Row, row
from cdcgen_jax import data
from cdcgen_jax.evaluation import protocol
from cdcgen_jax.evaluation.learners import Learner
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.inference.model import Model
from cdcgen_jax.models.classifiers import Judge
from cdcgen_jax.run import files
from cdcgen_jax.run.model_file import read_model

SNAPSHOTS = 3
"""The first is that of the untrained flows."""
POLL_SECONDS = 0.2


def _snapshots(scratch: Path, options: Namespace) -> Iterator[tuple[float, Path]]:
    """The models that a run with no compiled code leaves, and the seconds at which they appeared."""
    flags = ["--config=mnist_usps", f"--workdir={scratch / 'run'}", *setting_flags(options)]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled")}
    model, began = scratch / "run" / "model.npz", time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *CDCGEN, *flags], env=environment, stdout=subprocess.DEVNULL
    ) as job:
        for index in range(SNAPSHOTS):
            while not model.exists():
                if job.poll() is not None:
                    sys.exit(f"The run ended early, with status {job.returncode}.")
                time.sleep(POLL_SECONDS)
            yield time.perf_counter() - began, model.rename(scratch / f"{index}.npz")
        job.kill()


def measure(options: Namespace) -> Iterator[Row]:
    """The data is fetched before the clock starts, and the models are judged after it stops."""
    domains = data.open_domains("mnist", "usps", data.DataOptions())
    with tempfile.TemporaryDirectory() as scratch:
        for seconds, path in list(_snapshots(Path(scratch), options)):
            model = Model(read_model(files.as_path(path)))
            config, learner = model.config, Learner(Judge(len(model.class_names)), model.config.eval.steps)
            splits = [protocol.evaluation_splits(images, config.shape) for images in domains.by_name.values()]
            judges = [learner.fit("judge", each.train, domains.options.cache_dir) for each in splits]
            kept = protocol.class_kept(Bulk(model.networks, model.weights), *splits, *judges)
            figures = {f"Class kept, {way.replace('_', ' ')}, %": 100 * share for way, share in kept.items()}
            work = f"after {model.saved.step - config.guide.steps} alignment steps"
            yield row(work, config.shape, config.batch_size, {"Since launch, s": seconds} | figures)
