import csv
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from cdcgen_jax.data import Split, open_source, write_images, write_table
from cdcgen_jax.errors import UserError

AWKWARD = ["-1", "+", "a/b", "a%2Fb", "..", "=1+1", "'=x", "'til", "@", "a", "A", "2", "10", "007", "1.0"]
AWKWARD += ["con", "labels.csv", "__MACOSX", "x;y", 'say "hi", twice', "猫" * 100, "a\\b", "two\nlines"]


def flat(levels, labels=None, names=None):
    images = np.array(levels, np.uint8).reshape(-1, 1, 1, 1).repeat(8, 1).repeat(8, 2)
    return Split(images, None if labels is None else np.array(labels, np.int32), names)


def write(path, split, class_names=("a", "b"), overwrite=False):
    settings = {"class_names": class_names, "manifest": {"seed": 3}, "overwrite": overwrite}
    write_images(path, [split], count=len(split.images), **settings)


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_folder_layout(tmp_path):
    write(tmp_path / "out", flat([5, 6], [2, 0]), ("2", "unused", "10"))
    files = snapshot(tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "10",
        "2",
        "labels.csv",
        "manifest.json",
    ]
    assert files["labels.csv"] == b"file,label\r\n10/0.png,10\r\n2/1.png,2\r\n"
    assert json.loads(files["manifest.json"])["seed"] == 3
    write(tmp_path / "plain", flat(range(11)))
    assert sorted(snapshot(tmp_path / "plain")) == [*(f"{i:02}.png" for i in range(11)), "manifest.json"]


@pytest.mark.parametrize("name", ["out", "out.npz"])
@pytest.mark.parametrize("classes", [AWKWARD, ["train", "test"], ["1.0", "1"]])
def test_classes_survive_a_round_trip(tmp_path, options, contents, name, classes):
    write(tmp_path / name, flat(range(len(classes)), range(len(classes))), classes)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert sorted(contents(open_source(str(tmp_path / name), options))) == list(enumerate(classes))


def test_awkward_classes_make_one_folder_each_and_no_formulas(tmp_path):
    write(tmp_path, flat(range(len(AWKWARD)), range(len(AWKWARD))), AWKWARD)
    assert len({path.parent.name.lower() for path in tmp_path.glob("*/*.png")}) == len(AWKWARD)
    with (tmp_path / "labels.csv").open(encoding="utf-8", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[0] in "=+-@"]


def test_translations_keep_their_names(tmp_path):
    write(
        tmp_path / "out", flat([0, 1, 2, 3, 4], names=["a.jpg", "a.png", "x/é b.TIF", "0.bmp", "../up.png"])
    )
    for level, name in enumerate(["a.jpg.png", "a.png", "x/é b.png", "0.png", "%2E%2E/up.png"]):
        with Image.open(tmp_path / "out" / name) as image:
            assert image.getpixel((0, 0)) == level


def test_npz_is_streamed(tmp_path, noise):
    batch = Split(noise(100, 32, 32, 3), np.arange(100) % 2)
    tracemalloc.start()
    write_images(tmp_path / "a.npz", [batch] * 40, count=4000, class_names="ab", manifest={}, overwrite=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * batch.images.nbytes
    with np.load(tmp_path / "a.npz") as saved:
        np.testing.assert_array_equal(saved["images"][-100:], batch.images)
        assert (saved["labels"].tolist(), saved["class_names"].tolist()) == ([0, 1] * 2000, ["a", "b"])


@pytest.mark.parametrize("name", ["out", "out.npz"])
def test_overwriting(tmp_path, options, contents, name):
    def failing():
        yield flat([7] * 200, [0] * 200)
        raise KeyboardInterrupt

    path, settings = tmp_path / name, {"count": 300, "class_names": "ab", "manifest": {}}
    with pytest.raises(KeyboardInterrupt):
        write_images(path, failing(), overwrite=False, **settings)
    assert not list(tmp_path.iterdir())
    write(path, flat([1, 2, 3], [0, 1, 1]))
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match="already exists.*--overwrite"):
        write_images(path, failing(), overwrite=False, **settings)
    with pytest.raises(KeyboardInterrupt):
        write_images(path, failing(), overwrite=True, **settings)
    assert snapshot(tmp_path) == before
    write(path, flat([8, 9], [0, 1]), ("x", "y"), overwrite=True)
    assert contents(open_source(str(path), options)) == [(8, "x"), (9, "y")]


@pytest.mark.parametrize(
    "own", [{"a/mine.png": 1}, {"notes.txt": "x"}, {".git/HEAD": "x"}, {"manifest.json": "{}"}]
)
def test_overwrite_spares_the_users_files(tmp_path, make_folder, own):
    write(tmp_path / "images", flat([1], [0]))
    before = snapshot(make_folder(own))
    with pytest.raises(UserError, match="only earlier output"):
        write(tmp_path / "images", flat([2], [0]), overwrite=True)
    assert snapshot(tmp_path / "images") == before


def test_overwrite_spares_the_users_npz_and_csv(tmp_path):
    np.savez(tmp_path / "mine.npz", images=flat([1]).images)
    (tmp_path / "mine.csv").write_text("file,label\n")
    with pytest.raises(UserError, match="only earlier output"):
        write(tmp_path / "mine.npz", flat([2]), overwrite=True)
    with pytest.raises(UserError, match="only earlier output"):
        write_table(tmp_path / "mine.csv", ["file", "bits_per_dim"], [], overwrite=True)


def test_working_directory_as_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(".", flat([1, 2]))
    (tmp_path / ".DS_Store").touch()
    write(".", flat([3]), overwrite=True)
    assert sorted(snapshot(tmp_path)) == [".DS_Store", "0.png", "manifest.json"]


def test_table_reads_back(make_folder, options, contents):
    folder = make_folder({"=a.png": 1, "b.png": 2})
    header, rows = ["file", "label", "confidence"], [("=a.png", "-1", -0.5), ("b.png", "+", np.float32(0.25))]
    write_table(folder / "labels.csv", header, [], overwrite=False)
    write_table(folder / "labels.csv", header, rows, overwrite=True)
    assert (folder / "labels.csv").read_text().splitlines()[1:] == ["'=a.png,'-1,-0.5", "b.png,'+,0.25"]
    assert contents(open_source(str(folder), options)) == [(1, "-1"), (2, "+")]
