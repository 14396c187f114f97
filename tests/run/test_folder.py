import errno
import os
import socket

import fsspec
import fsspec.config
import numpy as np
import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem

from cdcgen_jax.config import Config
from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files, lock
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.logs import MetricsLog
from cdcgen_jax.run.model_file import SavedModel, write_model
from cdcgen_jax.run.record import DomainRecord, Record

RECORD = Record(Config(), Config(), ("a", "b"), {"source": DomainRecord((8, 8, 1), 5, "f")}, None, {})


class Bucket(MemoryFileSystem):
    """Objects in memory. As in a real bucket, a folder exists only through the objects in it."""

    protocol, cachable = ("gs", "gcs"), False

    def __init__(self, **options):
        super().__init__()
        self.store, self.pseudo_dirs = {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(os.fspath(path).removeprefix("gs://"))

    def mkdir(self, path, *arguments, **options):
        """Buckets have no folders to make."""

    def exists(self, path, **options):
        return super().exists(path) or self.isdir(path)


@pytest.fixture
def bucket(monkeypatch):
    """Every gs:// path leads to a `Bucket`, and no socket connects."""
    stand_in = Bucket()
    monkeypatch.setenv("EPATH_USE_TF", "false")
    monkeypatch.setattr(fsspec.config, "conf", {})
    monkeypatch.setattr(epath.backend.fsspec_backend, "_get_filesystem", lambda name: {"gcs": stand_in}[name])
    monkeypatch.setattr(files.importlib.util, "find_spec", lambda name: name)
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("A socket was connected."))
    return stand_in


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    if request.param == "bucket":
        request.getfixturevalue("bucket")
    return RunFolder(tmp_path / "run" if request.param == "disk" else "gs://stand-in/run")


def test_what_is_written_reads_back(folder):
    assert folder.find_record() is None and folder.read_eval() is None
    with lock.heartbeat_lock(folder.lock_file, beat=0.01):
        assert folder.find_record() is None
        files.write_json(folder.record_file, RECORD.to_json())
        files.write_json(folder.eval_file, {"accuracy": 0.5})
        for step in (1, 2):
            write_model(folder.model_file, SavedModel(RECORD, {"E": np.arange(step)}, step, False))
        log = MetricsLog(folder, 0)
        log.add("guide", 10, {"loss": 0.25})
        log.flush()
        (folder.tensorboard / f".killed{files.PARTIAL}").write_bytes(b"half")
        folder.remove_leftovers()
    assert folder.read_record() == RECORD and folder.read_eval() == {"accuracy": 0.5}
    assert folder.read_model().weights["E"].tolist() == [0, 1]
    assert folder.read_metrics() == [{"stage": "guide", "step": 10, "loss": 0.25}]
    names = sorted(path.name for path in folder.path.iterdir())
    assert names == ["eval.json", "metrics.jsonl", "model.npz", "run.json", "tensorboard"]
    assert len(list(folder.tensorboard.iterdir())) == 1


def test_a_folder_with_other_files_is_not_a_place_for_a_run(folder):
    files.write_whole(folder.path / "notes.txt", b"mine")
    with pytest.raises(UserError, match="neither a run nor an empty folder"):
        folder.find_record()


def test_an_unknown_format_version_is_named(folder):
    files.write_json(folder.record_file, {"format_version": 2})
    for read in (folder.find_record, folder.read_model):
        with pytest.raises(UserError, match="has format version 2, and this release .* reads version 1"):
            read()


def test_a_bucket_is_listed_afresh_and_locked_by_heartbeat(bucket, monkeypatch):
    folder = RunFolder("gs://stand-in/run")
    assert fsspec.config.apply_config(Bucket, {}, fsspec.config.conf) == {"use_listings_cache": False}
    monkeypatch.setattr(lock.time, "sleep", lambda _: None)
    with lock.hold(folder.lock_file):
        assert list(bucket.store) == ["/stand-in/run/.lock"]
    assert not bucket.store


def test_a_bucket_without_gcsfs_and_other_schemes_are_refused(bucket, monkeypatch):
    monkeypatch.setattr(files.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"\[gcs\] extra"):
        RunFolder("gs://stand-in/run")
    with pytest.raises(UserError, match="neither a local folder nor gs://"):
        RunFolder("tape://stand-in/run")


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = files.as_path(tmp_path / "model.npz")
    files.write_whole(path, b"old")

    def write_half(self, content):
        (tmp_path / self.name).write_bytes(content[:2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(type(path), "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        files.write_whole(path, b"newer")
    assert os.listdir(tmp_path) == ["model.npz"] and path.read_bytes() == b"old"
