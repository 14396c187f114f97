import shutil
import zipfile
from pathlib import Path

import pytest

from cdcgen_jax.data import limits, open_source, open_target
from cdcgen_jax.errors import UserError

CLASSES = {"10/a.png": 3, "2/img10.png": 2, "2/img9.PNG": 1}
EXPECTED = [(1, "2"), (2, "2"), (3, "10")]
CLUTTER = {
    ".DS_Store": "x",
    "2/Thumbs.db": "x",
    "2/._a.png": "x",
    "__MACOSX/2/a.png": "x",
    "2/notes.txt": "x",
}
CLUTTER |= {".ipynb_checkpoints/a.png": 9, "empty/readme.md": "x"}


def under(prefix, files):
    return {prefix + name: content for name, content in files.items()}


@pytest.mark.parametrize("wrapper", ["", "my data/", "train/", "a/b/"])
@pytest.mark.parametrize("zipped", [False, True])
def test_class_folders(make_folder, options, contents, wrapper, zipped):
    path = make_folder(under(wrapper, CLASSES | CLUTTER))
    source = open_source(shutil.make_archive(path, "zip", path) if zipped else str(path), options)
    assert (source.class_names, contents(source)) == (("2", "10"), EXPECTED)


def test_names_and_links(make_folder, options, contents):
    elsewhere = make_folder({"猫 1.png": 2}, "elsewhere")
    folder = make_folder({"cafe\u0301/é é.png": 1})
    (folder / "猫").symlink_to(elsewhere)
    (folder / "cafe\u0301/link.png").symlink_to(elsewhere / "猫 1.png")
    (folder / "cafe\u0301/loop").symlink_to(folder)
    assert contents(open_source(str(folder), options)) == [(2, "caf\xe9"), (1, "caf\xe9"), (2, "猫")]


@pytest.mark.parametrize("held_out", ["test", "Val"])
def test_splits(make_folder, options, held_out):
    source = open_source(str(make_folder(under("train/", CLASSES) | {f"{held_out}/10/b.png": 4})), options)
    train, test = source.load((8, 8, 1))
    assert (source.train_count, source.test_count) == (3, 1)
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 0, 1], [1])
    assert (test.names, test.images.max()) == ([f"{held_out}/10/b.png"], 4)


def test_unlabelled_test_split_and_unused_folders(make_folder, options, caplog):
    folder = make_folder(under("train/", CLASSES) | {"test/b.png": 4, "val/2/c.png": 5})
    train, test = open_source(str(folder), options).load((8, 8, 1))
    assert (train.labels.tolist(), test.labels, test.names) == ([0, 0, 1], None, ["test/b.png"])
    assert "not 'val'" in caplog.text


def test_train_can_be_a_class(make_folder, options, contents):
    folder = make_folder({"car/a.png": 1, "train/a.png": 2})
    assert contents(open_source(str(folder), options)) == [(1, "car"), (2, "train")]


def test_target_folders_are_labels_just_when_they_are_classes(make_folder, options, contents, caplog):
    folder = str(make_folder(CLASSES))
    assert open_target(folder, options, ["1", "2", "10"]).load_all((8, 8, 1)).labels.tolist() == [1, 1, 2]
    assert contents(open_target(folder, options, ["1", "2"])) == [(1, None), (2, None), (3, None)]
    assert "no class '10'" in caplog.text
    lone = make_folder({"2/a.png": 1}, "lone")
    assert contents(open_target(str(lone), options, ["1", "2"])) == [(1, "2")]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.txt": "x"}, "holds no images"),
        ({"a.png": 1, "b.png": 2}, "no labels"),
        ({"cat/a.png": 1, "cat/b.png": 2}, "only one class, 'cat'"),
        (CLASSES | {"loose.png": 1}, "no label .'loose.png'"),
        (under("train/", CLASSES) | {"test/new/a.png": 1}, "training split lacks .'new'"),
    ],
)
def test_refused_sources(make_folder, options, files, cause):
    with pytest.raises(UserError, match=cause):
        open_source(str(make_folder(files)), options)


@pytest.mark.parametrize("member", ["../a.png", "/a.png", "x\\..\\..\\a.png"])
def test_zip_members_stay_inside(tmp_path, options, member):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, b"x")
    with pytest.raises(UserError, match="points outside"):
        open_target(str(tmp_path / "a.zip"), options, None)


def test_damaged_zip(make_folder, options):
    folder = make_folder(CLASSES)
    path = Path(shutil.make_archive(folder, "zip", folder))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match="images.zip cannot be read as a zip"):
        open_source(str(path), options)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_IMAGES", "more than 2 images"),
        ("MAX_ZIP_BYTES", "unpacks to"),
        ("MAX_FILE_BYTES", "larger than"),
    ],
)
def test_limits(make_folder, options, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 2)
    folder = make_folder(CLASSES)
    with pytest.raises(UserError, match=cause):
        open_source(shutil.make_archive(folder, "zip", folder), options)
