"""An inference-only copy of a model, and a sampler that needs nothing but jax."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
from jaxtyping import Array

from cdcgen_jax import config as configs
from cdcgen_jax import hosts
from cdcgen_jax.data.staging import staged_folder
from cdcgen_jax.inference import functional
from cdcgen_jax.inference.model import Model
from cdcgen_jax.models.bijectors import quantise
from cdcgen_jax.run import files
from cdcgen_jax.run.model_file import write_model

MODEL, SAMPLER, DESCRIPTION = "model.npz", "sampler.jax", "export.json"
LUMA = (0.299, 0.587, 0.114)


def serialise_sampler(model: Model) -> bytes:
    """(int32 class indices, uint32 seed, float32 temperature) → target images, for any number of labels."""
    height, width, channels = model.saved.record.domains["target"].native_shape

    def sampler(labels: Array, seed: Array, temperature: Array) -> Array:
        keys = functional.sample_keys(seed, jnp.arange(labels.shape[0], dtype=jnp.uint32))
        images = quantise(
            functional.sample(model.networks, model.weights, labels, keys, "target", temperature)
        )
        if images.shape[1:] == (height, width, channels):
            return images
        # `data.conform` is not traceable. This is the same filter, with other rounding.
        pixels = images.astype(jnp.float32)
        pixels = (pixels * jnp.array(LUMA)).sum(-1, keepdims=True) if pixels.shape[-1] > channels else pixels
        for rows in (pixels.shape[1], height):
            pixels = (
                jax.image.resize(pixels, (labels.shape[0], rows, width, channels), "cubic")
                .round()
                .clip(0, 255)
            )
        return pixels.astype(jnp.uint8)

    shapes = (jax.export.symbolic_shape("count"), jnp.int32), ((), jnp.uint32), ((), jnp.float32)
    export = jax.export.export(jax.jit(sampler), platforms=("cpu", "cuda", "tpu"))
    with _without_source_locations():
        return bytes(export(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).serialize())


@contextlib.contextmanager
def _without_source_locations() -> Iterator[None]:
    """JAX would store the path of every source file, and with it the user's home folder."""
    setting = "jax_traceback_in_locations_limit"
    before = jax.config.values[setting]
    jax.config.update(setting, 0)
    try:
        yield
    finally:
        jax.config.update(setting, before)


def export_model(model: Model, out: str | Path, overwrite: bool = False) -> None:
    """Exports are made to be shared, so they leave out the paths of the data."""
    record, no_paths = model.saved.record, {"source": "", "target": ""}
    requested, config = (configs.from_dict(no_paths, c) for c in (record.requested, record.config))
    record = dataclasses.replace(record, requested=requested, config=config, init_from=None)
    if not hosts.is_lead():
        return
    with staged_folder(Path(out).expanduser(), overwrite, _is_export_file) as staged:
        folder = files.as_path(staged)
        write_model(folder / MODEL, model.saved._replace(record=record))
        files.write_whole(folder / SAMPLER, serialise_sampler(model))
        description = {"format_version": files.FORMAT_VERSION, "class_names": record.class_names}
        files.write_json(
            folder / DESCRIPTION, description | {"image_shape": record.domains["target"].native_shape}
        )


def _is_export_file(path: Path) -> bool:
    return path.name in (MODEL, SAMPLER, DESCRIPTION) and path.with_name(DESCRIPTION).exists()
