"""The order of the stages: guide, align, condition."""

import functools
import logging
import math

import numpy as np
from jaxtyping import PyTree

from cdcgen_jax import hosts, planning
from cdcgen_jax.evaluation.encoder_check import best_encoder
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.models.networks import build_networks
from cdcgen_jax.pipeline import encoder_start, rehearsal
from cdcgen_jax.pipeline.trainer import Trainer, diverged
from cdcgen_jax.reporting import grids
from cdcgen_jax.run import files
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.model_file import SavedModel, write_model
from cdcgen_jax.run.record import Record
from cdcgen_jax.training.align import align_stage
from cdcgen_jax.training.condition import condition_stage, fresh_players
from cdcgen_jax.training.guide import guide_stage
from cdcgen_jax.training.stage import Examples, Stage, stage_rng, trained_weights

PREVIEW_CLASSES = 20
PREVIEW_COLUMNS = 12
PREVIEW_LATENTS = 64
log = logging.getLogger("cdcgen")


class Stages:
    """Training is handed the target's images only, so its labels cannot reach a weight."""

    def __init__(
        self, folder: RunFolder, record: Record, trainer: Trainer, source: Examples, target_images: np.ndarray
    ) -> None:
        self._folder, self._record, self._trainer, self._source = folder, record, trainer, source
        self._unlabelled = Examples(target_images, np.zeros(len(target_images), np.int32))
        self._config, classes = record.config, len(record.class_names)
        self._networks = build_networks(self._config, classes, planning.training_dtype(self._config))
        self._exact_networks = build_networks(self._config, classes)

    def train(self) -> None:
        config, trainer = self._config, self._trainer
        trainer.run(config.guide.steps, self._guide_stage)
        trainer.run(config.align.steps, self._align_stage, self._look)
        trainer.run(config.condition.steps, self._condition_stage, self._look, self._check_encoder)
        self._write_model(trainer.weights, finished=True)

    def _guide_stage(self) -> Stage:
        assert self._networks.guide
        config, examples = self._config, (self._source, self._unlabelled)
        stage = guide_stage(self._networks.guide, config.guide, config.augment, *examples)
        if config.align.steps:
            untrained = trained_weights(stage.start(np.random.default_rng(0)))
            following = align_stage(self._networks, config.align, config.augment, *examples, untrained)
            rehearsal.compile_meanwhile(following, config.batch_size)
        return stage

    def _align_stage(self) -> Stage:
        config, target = self._config, (self._imitated.target or self._unlabelled)._replace(chosen=None)
        return align_stage(
            self._networks, config.align, config.augment, self._source, target, self._trainer.weights
        )

    def _condition_stage(self) -> Stage:
        weights, (source, target) = self._trainer.weights, self._imitated
        if "mixture" not in weights:
            weights["mixture"] = self._mixture(Bulk(self._exact_networks, weights))
        scarce = {"scarce": self._imitated.scarce(self._networks.classes)}
        examples = {"s": source, "t": target} if target else {"s": source}
        return condition_stage(self._networks, self._config.condition, examples, weights | scarce)

    @functools.cached_property
    def _imitated(self) -> encoder_start.Imitated:
        """The source's examples and, once the guide is trained, the target's with their pseudo-labels."""
        if not self._networks.guide:
            return encoder_start.Imitated(self._source, None)
        images = self._unlabelled.images
        labels, confidence = Bulk(self._exact_networks, self._trainer.weights).predict(images, "target")
        confident = encoder_start.confident_examples(Examples(images, labels), confidence)
        return encoder_start.Imitated(self._source, confident)

    def _mixture(self, bulk: Bulk, most: int | None = None) -> PyTree:
        rng = stage_rng(self._config.seed, "mixture")
        mixture = encoder_start.start_mixture(bulk, self._config.condition, self._imitated, rng, most)
        return hosts.from_lead(mixture)  # Hosts' linear algebra may round differently.

    def _check_encoder(self, weights: PyTree) -> PyTree:
        if self._imitated.target is None:
            return weights
        return weights | best_encoder(self._exact_networks, weights, self._imitated.target)

    def _look(self, weights: PyTree, stage: str, step: int) -> dict[str, float]:
        """Checks the inverses, and leaves a fixed-noise grid and a model to sample from meanwhile."""
        bulk = Bulk(self._exact_networks, weights)
        cycle_error = bulk.cycle_error(self._source.images[:PREVIEW_LATENTS])
        if not math.isfinite(cycle_error):
            raise diverged("the inverses of F_s and F_t are no longer finite", stage)
        if cycle_error > 1:
            log.warning("Step %d: a cycle through both flows is off by %.1f grey levels.", step, cycle_error)
        if "mixture" not in weights:
            untrained = fresh_players(self._networks, np.random.default_rng(0))["E"]
            bulk.weights = weights | {"mixture": self._mixture(bulk, PREVIEW_LATENTS), "E": untrained}
        labels = np.arange(min(self._networks.classes, PREVIEW_CLASSES)).repeat(PREVIEW_COLUMNS)
        samples = bulk.sample(labels, "target", 0)
        if hosts.is_lead():
            picture = grids.grid_png(samples.reshape(-1, PREVIEW_COLUMNS, *samples.shape[1:]))
            files.write_whole(self._folder.grids / f"{step:07d}-{stage}.png", picture)
        self._write_model(bulk.weights, finished=False)
        return {"cycle_error": cycle_error}

    def _write_model(self, weights: PyTree, finished: bool) -> None:
        if hosts.is_lead():
            write_model(
                self._folder.model_file, SavedModel(self._record, weights, self._trainer.step, finished)
            )
