"""The modes that need only the trained model: sample, translate, label, score and export."""

import collections
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cdcgen_jax import data, devices, hosts
from cdcgen_jax.errors import UserError
from cdcgen_jax.inference import checks
from cdcgen_jax.inference.export import export_model
from cdcgen_jax.inference.model import Model
from cdcgen_jax.run import files

log = logging.getLogger("cdcgen")


def data_options(flags: Any) -> data.DataOptions:
    folders = (
        None if path is None else Path(path).expanduser() for path in (flags.data_dir, flags.manual_dir)
    )
    return data.DataOptions(next(folders), next(folders), flags.skip_bad_images)


def _write(flags: Any, write: Callable[..., None], parts: Iterable[Any], count: int, what: str) -> None:
    """Every host takes part in computing `parts`, and the first one writes them."""
    if hosts.is_lead():
        write(parts)
        log.info("Wrote %s %s to %s.", f"{count:,}", what, flags.out)
    else:
        collections.deque(parts, maxlen=0)


def _write_images(
    flags: Any, model: Model, parts: Iterable[data.Split], count: int, settings: dict[str, Any]
) -> None:
    run = {"run": files.as_path(flags.workdir).name, "step": model.saved.step, "run_seed": model.config.seed}
    manifest = {"mode": flags.mode, **run, **settings}

    def write(batches: Iterable[data.Split]) -> None:
        names, overwrite = model.class_names, flags.overwrite
        data.write_images(
            flags.out, batches, count=count, class_names=names, manifest=manifest, overwrite=overwrite
        )

    _write(flags, write, parts, count, "images")


def _write_table(flags: Any, header: list[str], rows: Iterable[Any], count: int) -> None:
    _write(
        flags,
        lambda r: data.write_table(flags.out, header, r, overwrite=flags.overwrite),
        rows,
        count,
        "rows",
    )


def _read_input(flags: Any, model: Model, domain: str) -> tuple[int, Iterator[data.Split]]:
    """The input's length, and its images a part at a time."""
    given, out = (Path(path).expanduser().resolve() for path in (flags.input, flags.out))
    if given.is_relative_to(out):
        raise UserError(f"--out={flags.out} would replace the input. Choose another --out.")
    class_names = model.class_names if flags.mode == "translate" else None
    whole = data.open_target(flags.input, data_options(flags), class_names).load_all(model.networks.shape)
    count = len(whole.images)

    def part(rows: slice) -> data.Split:
        labels = None if whole.labels is None else whole.labels[rows]
        return data.Split(whole.images[rows], labels, whole.names and whole.names[rows])

    return count, map(part, devices.blocks(count, model.images_at_once(domain)))


def _named_rows(parts: Iterator[data.Split], columns: Callable[[np.ndarray], Iterable[Any]]) -> Iterator[Any]:
    """Arrays have no file names, so their images go by index."""
    first = 0
    for part in parts:
        names = part.names or [str(first + row) for row in range(len(part.images))]
        yield from zip(names, *columns(part.images), strict=True)
        first += len(part.images)


def sample(flags: Any, model: Model) -> None:
    names = [
        name if name in model.class_names else name.strip() for name in flags.labels or model.class_names
    ]
    cycle = checks.class_indices(list(dict.fromkeys(names)), model.class_names)
    settings = {key: flags[key].value for key in ("seed", "domain", "temperature", "min_confidence")}
    parts = model.sample_parts(cycle, flags.count, **settings)
    _write_images(flags, model, parts, flags.count, settings | {"labels": flags.labels})


def translate(flags: Any, model: Model) -> None:
    count, parts = _read_input(flags, model, flags.to)
    translated = (
        data.Split(model.translate(part.images, flags.to), part.labels, part.names) for part in parts
    )
    _write_images(flags, model, translated, count, {"to": flags.to})


def label(flags: Any, model: Model) -> None:
    def columns(images: np.ndarray) -> tuple[list[str], list[float]]:
        probabilities = model.predict_proba(images, flags.domain)
        confidence = probabilities.max(-1).astype(float).round(4).tolist()
        return [model.class_names[c] for c in probabilities.argmax(-1)], confidence

    count, parts = _read_input(flags, model, flags.domain)
    _write_table(flags, ["file", "label", "confidence"], _named_rows(parts, columns), count)


def score(flags: Any, model: Model) -> None:
    count, parts = _read_input(flags, model, flags.domain)
    rows = _named_rows(parts, lambda x: [model.bits_per_dim(x, flags.domain).astype(float).round(4).tolist()])
    _write_table(flags, ["file", "bits_per_dim"], rows, count)


def export(flags: Any, model: Model) -> None:
    export_model(model, flags.out, flags.overwrite)
    log.info("Wrote the model and its sampler to %s.", flags.out)
