"""Orbax checkpoints of everything that training needs to go on. They hold NumPy arrays, not device layouts."""

import errno
import logging
import os
from typing import Any, NamedTuple

import orbax.checkpoint as ocp
from etils import epath

from cdcgen_jax import hosts
from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files, trees

KEEP = 3
log = logging.getLogger("cdcgen")


class Checkpoint(NamedTuple):
    step: int
    """Training steps so far, over all stages."""
    weights: dict[str, Any]
    """What the finished stages left."""
    state: Any
    """The state of the stage under way, or None between stages."""


class Checkpoints:
    """Every host calls every method."""

    def __init__(self, folder: epath.Path, read_only: bool = False) -> None:
        self._folder, self._read_only = folder, read_only
        options = ocp.CheckpointManagerOptions(
            max_to_keep=KEEP,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=not read_only,
            create=not read_only,
            read_only=read_only,
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, checkpoint: Checkpoint) -> None:
        arrays = trees.to_nested(trees.to_flat({"weights": checkpoint.weights, "state": checkpoint.state}))
        meta = {"format_version": files.FORMAT_VERSION, "checksum": trees.checksum(arrays)}
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays), meta=ocp.args.JsonSave(meta))
        try:
            self._manager.save(checkpoint.step, args=items, force=True)
        except ValueError as error:  # TensorStore reports a failed write this way.
            full = os.strerror(errno.ENOSPC) in str(error)
            raise OSError(os.strerror(errno.ENOSPC) if full else str(error).split(" [")[0]) from error

    def latest(self) -> Checkpoint | None:
        """The newest sound checkpoint. Damaged newer ones are deleted, since training will write them again."""
        steps = sorted(self._manager.all_steps(), reverse=True)
        for position, step in enumerate(steps):
            checkpoint = self._restore(step)
            if hosts.largest_of_hosts([checkpoint is None])[0]:
                log.warning("The checkpoint of step %d is damaged; looking for an earlier one.", step)
                continue
            for damaged in [] if self._read_only else steps[:position]:
                self._manager.delete(damaged)
            return checkpoint
        if steps:
            raise UserError(
                f"No checkpoint in {self._folder} can be read. Restore that folder from a copy, or delete it "
                "to train from the start."
            )
        return None

    def _restore(self, step: int) -> Checkpoint | None:
        items = ocp.args.Composite(arrays=ocp.args.StandardRestore(), meta=ocp.args.JsonRestore())
        try:
            restored = self._manager.restore(step, args=items)
            files.check_format(restored.meta, self._folder / str(step))
            sound = trees.checksum(restored.arrays) == restored.meta["checksum"]
        except UserError:
            raise
        except Exception:  # Orbax raises many kinds, depending on which file is damaged.
            return None
        return (
            Checkpoint(step, restored.arrays.get("weights", {}), restored.arrays.get("state"))
            if sound
            else None
        )
