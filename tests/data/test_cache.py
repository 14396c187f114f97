import shutil
import subprocess
import sys

import numpy as np
import pytest

from cdcgen_jax.data import DataOptions, open_source, store
from cdcgen_jax.errors import UserError

FILES = {"a/1.png": 1, "b/1.png": 2}
OPEN = """
import logging, os, sys
from cdcgen_jax.data import DataOptions, open_source, store
logging.basicConfig(level="INFO", stream=sys.stdout)
if sys.argv[3:]:
    store.decode = lambda *_: os._exit(9)
print(open_source(sys.argv[1], DataOptions(sys.argv[2])).load((4, 4, 1))[0].images.sum())
"""


def test_second_load_decodes_nothing(make_folder, options, monkeypatch):
    folder = str(make_folder(FILES))
    open_source(folder, options)
    monkeypatch.delattr(store, "decode")
    images = open_source(folder, options).load((4, 4, 3))[0].images
    assert isinstance(images, np.memmap)
    assert images[:, 0, 0, 0].tolist() == [1, 2]


def test_changes_are_noticed_and_old_entries_removed(make_folder, options, contents):
    folder = str(make_folder(FILES))
    before = open_source(folder, options).fingerprint
    make_folder({"a/1.png": 70})
    changed = open_source(folder, options)
    assert contents(changed) == [(70, "a"), (2, "b")]
    assert changed.fingerprint != before
    assert len(list(options.cache_dir.rglob("pixels"))) == 1
    make_folder({"labels.csv": "a/1.png,x\nb/1.png,y"})
    assert contents(open_source(folder, options)) == [(70, "x"), (2, "y")]


def test_fingerprint_survives_copying(make_folder, options, tmp_path):
    folder = make_folder(FILES)
    copies = [folder, shutil.copytree(folder, tmp_path / "copy"), shutil.make_archive(folder, "zip", folder)]
    assert len({open_source(str(path), options).fingerprint for path in copies}) == 1


def test_processes_share_one_build_after_another_was_killed(make_folder, options, pytestconfig):
    folder = make_folder({f"{index % 2}/{index}.png": 1 for index in range(200)})
    command = [sys.executable, "-c", OPEN, folder, options.cache_dir]
    assert subprocess.run([*command, "die"], cwd=pytestconfig.rootpath).returncode == 9
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) for _ in range(2)
    ]
    outputs = [process.communicate()[0].decode() for process in processes]
    assert [output.split()[-1] for output in outputs] == ["3200", "3200"]
    assert "".join(outputs).count("Decoding") == 1


def test_cache_location(make_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CDCGEN_DATA_DIR", str(tmp_path / "file"))
    assert DataOptions(tmp_path).cache_dir == tmp_path
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="--data_dir"):
        open_source(str(make_folder(FILES)), DataOptions())
