import subprocess
import sys

import numpy as np
import pytest

from cdcgen_jax.data import as_images, as_source, as_target, from_arrays, limits, open_source, open_target
from cdcgen_jax.errors import UserError

SHAPE = (8, 8, 1)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x[..., 0],
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: x.astype(np.int64),
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x.tolist(),
    ],
)
def test_forms_of_the_same_images(noise, form):
    images = noise(3, 8, 10, 1)
    result = as_images(form(images), "x")
    assert result.dtype == np.uint8
    np.testing.assert_array_equal(result, images)


def test_empty_batch_and_alpha():
    assert as_images(np.zeros((0, 8, 8)), "x").shape == (0, 8, 8, 1)
    assert as_images(np.full((1, 8, 8, 4), (0, 100, 255, 51), np.uint8), "x")[0, 0, 0].tolist() == [
        204,
        224,
        255,
    ]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((2, 8, 8), np.nan), "NaN"),
        (np.full((2, 8, 8), 200.0), "ambiguous which is black"),
        (np.full((2, 8, 8), -0.5), "ambiguous which is black"),
        (np.ones((2, 8, 8), np.int64), "ambiguous which is black"),
        (np.zeros((8, 8, 3), np.uint8), "axis order"),
        (np.zeros((2, 3, 8, 3), np.uint8), "axis order"),
        (np.zeros((2, 64), np.uint8), "axis order"),
        (np.zeros((8, 8, 100), np.uint8), "H×W×N"),
        (np.zeros((0, 8, 8), np.uint8), "no images"),
        ([np.zeros((8, 8)), np.zeros((9, 9))], "differ in size"),
    ],
)
def test_refused_images(array, cause):
    with pytest.raises(UserError, match=f"mine.*{cause}"):
        from_arrays(array, name="mine")


@pytest.mark.parametrize(
    ("labels", "given", "names", "indices"),
    [
        ([10, 2, -1], None, ("-1", "2", "10"), [2, 1, 0]),
        (np.array([[1.0], [2.0], [1.0]]), None, ("1", "2"), [0, 1, 0]),
        (["c10", "c2", "c2"], None, ("c2", "c10"), [1, 0, 0]),
        ([1, 0, 1], ["zebra", "ant"], ("zebra", "ant"), [1, 0, 1]),
        ([2, 1, 2], ["zebra", "ant"], ("zebra", "ant"), [1, 0, 1]),
        (["ant", "zebra", "ant"], ["zebra", "ant"], ("zebra", "ant"), [1, 0, 1]),
        ([0, 2, 2], ["a", "unused", "c"], ("a", "c"), [0, 1, 1]),
    ],
)
def test_labels(noise, labels, given, names, indices):
    source = as_source(from_arrays(noise(3, 8, 8), labels, given))
    train, test = source.load(SHAPE)
    assert (source.class_names, train.labels.tolist(), train.labels.dtype, test) == (
        names,
        indices,
        np.int32,
        None,
    )


@pytest.mark.parametrize(
    ("labels", "given", "cause"),
    [
        (None, None, "no labels"),
        ([1, 1, 1], None, "only one class"),
        ([0, 1], None, "3 images"),
        (np.eye(3), None, "one-hot"),
        (["a", "b", float("nan")], None, "nan is not a class"),
        ([0, 1, 5], ["a", "b"], "'5' are not among"),
        ([0, 1, 1], ["a", "a"], "repeated"),
    ],
)
def test_refused_labels(noise, labels, given, cause):
    with pytest.raises(UserError, match=cause):
        as_source(from_arrays(noise(3, 8, 8), labels, given))


def test_too_many_classes(noise):
    with pytest.raises(UserError, match="1,001 classes"):
        as_source(from_arrays(noise(1001, 8, 8), np.arange(1001)))


def test_target_labels_are_kept_just_when_they_are_the_sources(noise):
    target = from_arrays(noise(2, 8, 8), [7, 3])
    assert as_target(target, ["1", "3", "7"]).load_all(SHAPE).labels.tolist() == [2, 1]
    for class_names in (["1", "3"], None):
        assert as_target(target, class_names).class_names is None
        assert as_target(target, class_names).load_all(SHAPE).labels is None


def test_fingerprint_covers_what_training_sees(noise):
    images = noise(2, 8, 8)
    first, relabelled = from_arrays(images, [0, 1]), from_arrays(images, [1, 0])
    assert first.fingerprint == from_arrays(images / 255, [0, 1], test_images=noise(1, 8, 8)).fingerprint
    assert (
        len({first.fingerprint, relabelled.fingerprint, from_arrays(images[::-1], [0, 1]).fingerprint}) == 3
    )
    assert as_target(first, "01").fingerprint == as_target(relabelled, "01").fingerprint


def test_npz_and_npy(tmp_path, options, noise):
    images = noise(3, 8, 8, 1)
    np.savez(tmp_path / "a.npz", images=images[:2], labels=[5, 1], test_images=images[2:], test_labels=[5])
    train, test = open_source(str(tmp_path / "a.npz"), options).load(SHAPE)
    assert (train.labels.tolist(), test.labels.tolist()) == ([1, 0], [1])
    np.testing.assert_array_equal(test.images, images[2:])
    np.save(tmp_path / "a.npy", images[..., 0] / 255)
    loaded = open_target(str(tmp_path / "a.npy"), options, None).load_all(SHAPE)
    np.testing.assert_array_equal(loaded.images, images)


def test_refused_files(tmp_path, options, noise, monkeypatch):
    np.savez(tmp_path / "objects.npz", images=noise(2, 8, 8), labels=np.array([{}, {}]))
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    np.savez(tmp_path / "keys.npz", x=noise(2, 8, 8))
    np.savez_compressed(tmp_path / "large.npz", images=np.zeros((100, 8, 8)))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "keys.npz").read_bytes()[:100])
    (tmp_path / "images.tar").write_bytes(b"x")
    monkeypatch.setattr(limits, "MAX_NPZ_BYTES", 10_000)
    for name, cause in {
        "objects.npz": "never unpickled",
        "objects.npy": "never unpickled",
        "keys.npz": "no array called `images`; it has 'x'",
        "large.npz": "the limit is 10,000",
        "cut.npz": "cannot be read",
        "images.tar": "not a kind of file",
        "absent": "does not exist",
    }.items():
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            open_source(str(tmp_path / name), options)


def test_import_loads_nothing_heavy(pytestconfig):
    heavy = {"jax", "tensorflow_datasets", "sklearn", "mlxtend", "openpyxl"}
    script = f"import sys, cdcgen_jax.data; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath).strip() == b"[]"
