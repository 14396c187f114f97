"""`model.npz`: the weights that inference needs, with the run's record. Runs and exports both have one."""

import json
import zipfile
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from cdcgen_jax.run import files, trees
from cdcgen_jax.run.record import Record, parse_record

INFERENCE_WEIGHTS = ("F_s", "F_t", "mixture", "E", "C_q", "guide", "early_guide", "encoder_check")


class SavedModel(NamedTuple):
    record: Record
    weights: dict[str, Any]
    step: int
    """Training steps so far, over all stages."""
    finished: bool


def write_model(path: epath.Path, model: SavedModel) -> None:
    header = model.record.to_json() | {"step": model.step, "finished": model.finished}
    weights = {name: model.weights[name] for name in INFERENCE_WEIGHTS if name in model.weights}
    files.write_whole(path, trees.to_npz(weights | {"header": np.array(json.dumps(header).encode())}))


def read_model(path: epath.Path) -> SavedModel:
    with files.reading(path, "Run the training command again to rewrite it.", zipfile.BadZipFile):
        weights = trees.from_npz(path.read_bytes())
        header = json.loads(weights.pop("header").item())
        return SavedModel(parse_record(header, path), weights, header["step"], header["finished"])
