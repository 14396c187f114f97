"""Images in and out: folders, archives, arrays and built-in sets, as uint8 N×H×W×C arrays."""

from cdcgen_jax.data.arrays import as_images, from_arrays
from cdcgen_jax.data.domains import Domains, open_domains
from cdcgen_jax.data.image_set import ImageSet, as_source, as_target
from cdcgen_jax.data.resize import conform
from cdcgen_jax.data.specs import BUILT_IN_NAMES, open_source, open_target
from cdcgen_jax.data.values import DataOptions, Shape, Split
from cdcgen_jax.data.writing import write_images, write_table

__all__ = [
    "BUILT_IN_NAMES",
    "DataOptions",
    "Domains",
    "ImageSet",
    "Shape",
    "Split",
    "as_images",
    "as_source",
    "as_target",
    "conform",
    "from_arrays",
    "open_domains",
    "open_source",
    "open_target",
    "write_images",
    "write_table",
]
