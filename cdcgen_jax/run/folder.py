"""The layout of a run folder."""

import json
from typing import Any

from etils import epath

from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files
from cdcgen_jax.run.model_file import SavedModel, read_model
from cdcgen_jax.run.record import Record, parse_record


class RunFolder:
    """No file in it names the folder itself, so it can be moved or renamed."""

    def __init__(self, workdir: epath.PathLike) -> None:
        self.path = files.as_path(workdir)
        self.record_file = self.path / "run.json"
        self.model_file = self.path / "model.npz"
        self.metrics_file = self.path / "metrics.jsonl"
        self.eval_file = self.path / "eval.json"
        self.report_file = self.path / "report.html"
        self.lock_file = self.path / ".lock"
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard"
        self.grids = self.path / "grids"
        self.figures = self.path / "figures"

    def find_record(self) -> Record | None:
        """The record of the run here, or None where a new run may start."""
        if self.record_file.exists():
            with files.reading(self.record_file, "Restore it from a copy, or train in a new --workdir."):
                return parse_record(json.loads(self.record_file.read_bytes()), self.record_file)
        if self.path.exists() and (not self.path.is_dir() or any(map(self._is_foreign, self.path.iterdir()))):
            raise UserError(f"{self.path} is neither a run nor an empty folder. Choose another --workdir.")
        return None

    def read_record(self) -> Record:
        if (record := self.find_record()) is None:
            raise UserError(f"There is no run in {self.path}. Train one there first, or check --workdir.")
        return record

    def read_model(self) -> SavedModel:
        """The latest model of the run, or that of an export."""
        if self.model_file.exists():
            return read_model(self.model_file)
        if self.record_file.exists():
            self.read_record()
            raise UserError(
                f"{self.path} has no model yet: it gets one when its flows start to train. Let it run on."
            )
        raise UserError(
            f"There is no run or export in {self.path}. Train one there first, or check --workdir."
        )

    def read_metrics(self) -> list[dict[str, Any]]:
        """The whole lines of `metrics.jsonl`."""
        text = self.metrics_file.read_text() if self.metrics_file.exists() else ""
        with files.reading(self.metrics_file, "Delete it; training does not depend on it."):
            return [json.loads(line) for line in text.split("\n")[:-1]]

    def read_eval(self) -> dict[str, Any] | None:
        with files.reading(self.eval_file, "Write it again with --mode=eval."):
            return json.loads(self.eval_file.read_bytes()) if self.eval_file.exists() else None

    def remove_leftovers(self) -> None:
        """Deletes the half-written files of a killed job."""
        for folder in filter(
            lambda path: path.exists(), (self.path, self.tensorboard, self.grids, self.figures)
        ):
            for path in folder.iterdir():
                if path.name.endswith(files.PARTIAL):
                    path.unlink(missing_ok=True)

    def _is_foreign(self, path: epath.Path) -> bool:
        if path == self.path:  # A bucket lists the placeholder of an empty folder as if it were inside it.
            return False
        return path.name not in (self.lock_file.name, ".DS_Store") and not path.name.endswith(files.PARTIAL)
