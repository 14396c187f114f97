import os
import tempfile

import pytest

from tests import tiny


def pytest_configure(config):
    """Tests and their subprocesses share caches of their own, and leave the user's alone."""
    scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    os.environ.pop("CDCGEN_MANUAL_DIR", None)
    os.environ["CDCGEN_DATA_DIR"] = os.path.join(scratch.name, "data")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.path.join(scratch.name, "compiled"))


@pytest.fixture(scope="session")
def tiny_flags(tmp_path_factory):
    """Every flag of the tiny run but --workdir."""
    return tiny.write_domains(tmp_path_factory.mktemp("domains"))


@pytest.fixture(scope="session")
def tiny_run(tiny_flags, tmp_path_factory):
    """The folder of a finished tiny run. Copy it before changing it."""
    from cdcgen_jax import main

    workdir = tmp_path_factory.mktemp("run")
    main.run([*tiny_flags, f"--workdir={workdir}"])
    return workdir
