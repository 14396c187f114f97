"""What `--config` names: a preset that ships with the package, or the user's own file."""

import importlib.resources
import runpy
from pathlib import Path

from cdcgen_jax import config as configs
from cdcgen_jax.config import Config
from cdcgen_jax.errors import UserError


def presets() -> dict[str, Path]:
    folder = Path(str(importlib.resources.files("cdcgen_jax.presets")))
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def read_config(name: str) -> Config:
    """A config file defines `get_config()`, which returns `default_config()` with its changes."""
    path = presets().get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(
            f"--config={name} is neither a file nor a preset. The presets are {', '.join(presets())}."
        )
    try:
        values = configs.flatten(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # The file is the user's own program.
        raise UserError(
            f"{path} gave no config ({type(error).__name__}: {error}). It must define get_config(), which "
            "returns cdcgen_jax.config.default_config() with your changes."
        ) from error
    return configs.from_dict(values)
