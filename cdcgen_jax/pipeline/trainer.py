"""Takes stages through the loop one after another, with checkpoints, logs and a guard against divergence."""

import logging
import math
import time
from collections.abc import Callable

from jaxtyping import PyTree

from cdcgen_jax import hosts
from cdcgen_jax.config import Config
from cdcgen_jax.errors import UserError
from cdcgen_jax.run import trees
from cdcgen_jax.run.checkpoints import Checkpoint, Checkpoints
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.logs import MetricsLog
from cdcgen_jax.run.progress import progress
from cdcgen_jax.run.stopping import Stopped, deferred_signals
from cdcgen_jax.training.loop import Pause, run_stage
from cdcgen_jax.training.stage import Stage, State, stage_rng, trained_weights

MAX_SKIPPED_IN_A_ROW = 10
LOOKS = 4
"""How often in a stage, besides at its start, its samples are drawn and its cycle error is checked."""
log = logging.getLogger("cdcgen")

Look = Callable[[PyTree, str, int], dict[str, float]]
"""Given the weights so far, the stage's name and the run's step, it returns measures to log."""


def diverged(symptom: str, stage: str) -> UserError:
    keep = "" if stage == "guide" else ", and --init_from this run to keep its weights"
    return UserError(
        f"Training diverged in the {stage} stage: {symptom}. The last good checkpoint is intact. Start a new "
        f"--workdir with a lower --config.{stage}.learning_rate{keep}."
    )


def _looks_by(step: int, steps: int) -> int:
    """Looks are closest together at the start of a stage, where samples change fastest."""
    return math.isqrt(LOOKS**2 * step // steps)


class Trainer:
    """`step` counts over all stages. `weights` holds what the finished ones left."""

    def __init__(self, folder: RunFolder, config: Config, initial_weights: Callable[[], PyTree]) -> None:
        self._config, self._checkpoints = config, Checkpoints(folder.checkpoints)
        latest = self._checkpoints.latest()
        self.step, self.weights, self._saved_state = latest or Checkpoint(0, initial_weights(), None)
        self._metrics, self._stage_end = MetricsLog(folder, self.step), 0
        self._saved_at = time.monotonic()
        if latest:
            log.info("Resuming from the checkpoint of step %d.", self.step)
        elif self.weights:
            self._save(None)

    def run(
        self,
        steps: int,
        build: Callable[[], Stage],
        look: Look | None = None,
        finish: Callable[[PyTree], PyTree] = lambda weights: weights,
    ) -> None:
        """Trains the next stage, or what is left of it. `finish` may revise the weights that it ends with."""
        offset, self._stage_end = self._stage_end, self._stage_end + steps
        if self.step >= self._stage_end:
            return
        stage, seed = build(), self._config.seed
        start = stage.start(stage_rng(seed, stage.name))
        if self._saved_state is not None:
            start, self._saved_state = trees.shaped_like(start, self._saved_state), None
        elif look:
            look(self.weights | trained_weights(start), stage.name, self.step)

        with deferred_signals() as signal, progress(stage.name, self.step - offset, steps) as show:
            for pause in run_stage(stage, start, seed, self._config.batch_size):
                self._check(stage, pause)
                look_due = _looks_by(pause.step, steps) > _looks_by(self.step - offset, steps)
                self.step, metrics = offset + pause.step, pause.metrics
                if look and look_due:
                    metrics = metrics | look(
                        self.weights | trained_weights(pause.state()), stage.name, self.step
                    )
                if pause.logged or look_due:
                    self._metrics.add(stage.name, self.step, metrics)
                show(pause.step, metrics)

                overdue = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
                stop, save = hosts.largest_of_hosts([signal(), overdue])
                if pause.step == steps:
                    self.weights = finish(self.weights | trained_weights(pause.state()))
                    self._save(None)
                    [stop] = hosts.largest_of_hosts([signal()])
                elif (stop or save) and not any(pause.skipped_in_a_row.values()):
                    # Weights whose latest update failed may be the start of a divergence, so they are not kept.
                    self._save(pause.state())
                if stop:
                    raise Stopped(stop)

    def _check(self, stage: Stage, pause: Pause) -> None:
        if stuck := [name for name, n in pause.skipped_in_a_row.items() if n >= MAX_SKIPPED_IN_A_ROW]:
            self._metrics.flush()
            symptom = f"{MAX_SKIPPED_IN_A_ROW} updates in a row of {', '.join(stuck)} were not finite"
            raise diverged(symptom, stage.name)

    def _save(self, state: State | None) -> None:
        # The log goes first: it may run ahead of the checkpoint, but never behind it.
        with hosts.failing_together():
            self._metrics.flush()
        self._checkpoints.save(Checkpoint(self.step, self.weights, state))
        self._saved_at = time.monotonic()
