"""CDCGen: labelled synthetic images for a domain that has no labels."""

import importlib
from typing import TYPE_CHECKING, Any

from cdcgen_jax.errors import UserError

if TYPE_CHECKING:
    from cdcgen_jax.api import Model, fit, load

__all__ = ["Model", "UserError", "fit", "load"]


def __getattr__(name: str) -> Any:
    """JAX is imported on first use, so that `cdcgen --help` need not wait for it."""
    if name in __all__:
        return getattr(importlib.import_module("cdcgen_jax.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
