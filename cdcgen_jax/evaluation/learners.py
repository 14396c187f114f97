"""The classifiers that evaluation trains: judges, the synthetic-training learner and the baselines."""

import hashlib
import inspect
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from cdcgen_jax.config import AugmentConfig
from cdcgen_jax.inference.classifier import Classifier
from cdcgen_jax.models import classifiers, convolutions, framing
from cdcgen_jax.models.layers import Network
from cdcgen_jax.run import files, trees
from cdcgen_jax.run.progress import progress
from cdcgen_jax.training import augment, players, supervised
from cdcgen_jax.training.loop import run_stage
from cdcgen_jax.training.stage import Examples, stage_rng

LIGHT_AUGMENTATION = AugmentConfig(
    zoom=0.15, rotation=12, shear=0.2, shift=0.06, elastic=0.04, intensity=0.7,
    polarity=0, colour=0, blur=0, outline=0, clutter=0,
)  # fmt: skip
LEARNING_RATE = 3e-3
BATCH_SIZE = 64


@dataclass(frozen=True)
class Learner:
    """A recipe. It has one fixed seed, so every run on the same data faces the same judge."""

    network: Network
    steps: int
    augmentation: AugmentConfig = LIGHT_AUGMENTATION

    def fit(self, name: str, examples: Examples, cache_dir: Path | None) -> Classifier:
        """With a `cache_dir`, it is kept there under a digest of the data, the recipe and the code."""
        if cache_dir is None or jax.process_count() > 1:  # Hosts train together, and might not all have it.
            return Classifier(self.network, self._train(name, examples))
        modules = classifiers, convolutions, framing, augment, players, supervised
        code = [inspect.getsource(module) for module in modules]
        digest = hashlib.sha256(repr((self, LEARNING_RATE, BATCH_SIZE, code, examples.images.shape)).encode())
        for array in (examples.images, examples.labels, examples.rows):
            digest.update(np.ascontiguousarray(array).data)
        path = files.as_path(cache_dir) / "judges" / f"{digest.hexdigest()[:32]}.npz"
        if not path.exists():
            files.write_whole(path, trees.to_npz(self._train(name, examples)))
        with files.reading(path, "Delete it."):
            return Classifier(self.network, trees.from_npz(path.read_bytes()))

    def _train(self, name: str, examples: Examples) -> PyTree:
        recipe = self.network, self.augmentation, LEARNING_RATE, self.steps
        stage = supervised.supervised_stage("learner", *recipe, examples)
        batch_size = -(-BATCH_SIZE // jax.device_count()) * jax.device_count()
        with progress(name, 0, self.steps) as show:
            for pause in run_stage(stage, stage.start(stage_rng(0, stage.name)), 0, batch_size):
                show(pause.step, pause.metrics)
        return pause.state().players["classifier"].params
