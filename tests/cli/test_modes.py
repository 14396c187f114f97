import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cdcgen_jax
from cdcgen_jax import data, main
from tests import tiny

SOURCE, _, TARGET, LABELS = tiny.domains()


@pytest.fixture
def run(tiny_run):
    return lambda mode, *flags: main.exit_status(
        [f"--mode={mode}", f"--workdir={tiny_run}", *map(str, flags)]
    )


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, image in zip(("=1+1.png", "b.png", "é 2.PNG"), TARGET, strict=False):
        Image.fromarray(image[..., 0]).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_samples_are_spread_evenly_and_match_the_api(run, tiny_run, tmp_path):
    assert run("sample", "--count=7", "--labels=seven, zero", "--seed=3", "--out", tmp_path / "s.npz") == 0
    with np.load(tmp_path / "s.npz") as written:
        assert written["labels"].tolist() == [2, 0, 2, 0, 2, 0, 2]
        assert tuple(written["class_names"]) == tiny.CLASS_NAMES
        np.testing.assert_array_equal(
            written["images"], cdcgen_jax.load(tiny_run).sample(written["labels"], seed=3)
        )


def test_a_sample_folder_is_a_source_and_is_not_overwritten_unasked(run, tmp_path, capsys):
    out = tmp_path / "synthetic"
    assert run("sample", "--count=9", f"--out={out}") == 0
    assert run("sample", "--count=6", f"--out={out}") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert data.open_source(str(out), data.DataOptions()).train_count == 9
    assert run("sample", "--count=6", "--seed=5", f"--out={out}", "--overwrite") == 0
    assert len(list(out.glob("seven/*.png"))) == 2
    assert json.loads((out / "manifest.json").read_text())["seed"] == 5


def test_translations_keep_their_order_and_names(run, tiny_run, tmp_path, photos):
    model = cdcgen_jax.load(tiny_run)
    np.save(tmp_path / "in.npy", SOURCE)
    assert run("translate", "--input", tmp_path / "in.npy", "--out", tmp_path / "out.npz") == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["images"], model.translate(SOURCE))
    assert run("translate", "--input", photos, "--to=source", "--out", tmp_path / "out") == 0
    np.testing.assert_array_equal(
        Image.open(tmp_path / "out/b.png"), model.translate(TARGET[1:2], "source")[0, ..., 0]
    )
    assert run("translate", "--input", tmp_path / "out", "--out", tmp_path / "out", "--overwrite") == 2


def test_label_and_score_write_a_row_an_image(run, tiny_run, tmp_path, photos):
    model, rows = cdcgen_jax.load(tiny_run), {}
    for mode in ("label", "score"):
        assert run(mode, "--input", photos, "--out", tmp_path / f"{mode}.csv") == 0
        rows[mode] = list(csv.DictReader((tmp_path / f"{mode}.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows["label"]] == model.predict(TARGET[:3]).tolist()
    assert not rows["label"][0]["file"].startswith("=")
    scores = [float(row["bits_per_dim"]) for row in rows["score"]]
    np.testing.assert_allclose(scores, model.bits_per_dim(TARGET[:3]), atol=1e-4)


def test_an_export_loads_and_its_sampler_needs_only_jax(run, tiny_run, tmp_path):
    assert run("export", "--out", tmp_path / "model") == 0
    expected, exported = (
        cdcgen_jax.load(tiny_run).sample([0, 1, 2, 2, 1], seed=7),
        cdcgen_jax.load(tmp_path / "model"),
    )
    np.testing.assert_array_equal(exported.sample([0, 1, 2, 2, 1], seed=7), expected)
    assert exported.config.source == ""
    assert b".py" not in (tmp_path / "model/sampler.jax").read_bytes()
    script = """
import sys, pathlib, jax, numpy as np
sampler = jax.export.deserialize(bytearray(pathlib.Path("model/sampler.jax").read_bytes()))
np.save("images.npy", sampler.call(np.int32([0, 1, 2, 2, 1]), np.uint32(7), np.float32(1)))
assert not {"cdcgen_jax", "flax", "distrax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.abs(np.load(tmp_path / "images.npy") - expected.astype(int)).max() <= 1


def test_eval_gives_the_same_figures_again(tiny_run, tmp_path):
    copy = shutil.copytree(tiny_run, tmp_path / "copy")
    (copy / "eval.json").unlink()
    main.run(["--mode=eval", f"--workdir={copy}"])
    first, second = (json.loads((folder / "eval.json").read_text()) for folder in (tiny_run, copy))
    assert first | {"seconds": 0} == second | {"seconds": 0}


def test_a_dry_run_describes_the_job_and_trains_nothing(tiny_flags, tmp_path):
    result = tiny.cdcgen(*tiny_flags, "--dry_run", f"--workdir={tmp_path / 'run'}", TMPDIR=str(tmp_path))
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(rf"seven +{(tiny.domains()[1] == 2).sum()}\n", result.stdout)
    assert "Expected time" in result.stdout
    [sheet] = tmp_path.glob("*.png")
    assert str(sheet) in result.stdout
    assert not (tmp_path / "run").exists()
