"""The whole page: of a real run, of that run at earlier moments, and at the limits of size."""

import dataclasses
import re
import shutil
from html import escape

import numpy as np
import pytest
from PIL import Image

from cdcgen_jax import config as configs
from cdcgen_jax import data, main
from cdcgen_jax.pipeline import job
from cdcgen_jax.reporting import evidence, grids, page
from cdcgen_jax.run import files
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.model_file import write_model
from tests import tiny


@pytest.fixture
def folder(tiny_run, tmp_path):
    return RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))


def rebuild(folder):
    main.run(["--mode=report", f"--workdir={folder.path}"])
    return folder.report_file.read_text()


def rewind(folder, settings, *lacking):
    """Makes the model a snapshot from before the weights in `lacking` existed."""
    saved = folder.read_model()
    record = dataclasses.replace(saved.record, config=configs.from_dict(settings, saved.record.config))
    weights = {name: value for name, value in saved.weights.items() if name not in lacking}
    write_model(folder.model_file, saved._replace(record=record, weights=weights, step=250, finished=False))
    folder.eval_file.unlink()


def test_a_run_ends_with_a_self_contained_report_and_the_papers_figures(tiny_run):
    folder = RunFolder(tiny_run)
    text, results = folder.report_file.read_text(), folder.read_eval()
    first_screen = text.split("<section>")[0]
    assert f'class="notice {results["health"]["verdict"]}"' in first_screen and "<img" in first_screen
    for share in (results["conditional_accuracy"], *results["trained_on"].values()):
        assert f"{share:.1%}" in first_screen
    assert len(re.findall("<h2>", text)) == 11 and text.count('class="chart"') == 11
    assert set(re.findall(r'(?:src|href)="(\w*)', text)) == {"data"} and "<script" not in text
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", text))
    for name in ("translations", "latent_space", "conditional_samples"):
        assert np.asarray(Image.open(folder.figures / f"{name}.png")).std() > 10


def test_training_again_writes_the_report_only_if_it_is_missing(folder, tiny_flags):
    original = folder.report_file.read_text()
    folder.report_file.write_text("kept")
    main.run([*tiny_flags, f"--workdir={folder.path}"])
    assert folder.report_file.read_text() == "kept"
    folder.report_file.unlink()
    main.run([*tiny_flags, f"--workdir={folder.path}"])
    assert folder.report_file.read_text() == original


def test_target_labels_reach_the_report_through_the_evaluation_only(folder):
    original, (source, labels, target, _) = folder.report_file.read_text(), tiny.domains()
    source = data.as_source(data.from_arrays(source, labels, tiny.CLASS_NAMES, "source"))
    target = data.as_target(data.from_arrays(target, None, None, "target"), source.class_names)
    folder.report_file.unlink()
    job.report(folder, data.Domains(source, target, data.DataOptions()))
    assert folder.report_file.read_text() == original


def test_a_run_under_way_gets_its_health_measured(folder):
    confidence = folder.read_eval()["health"]["guide_confidence"]
    rewind(folder, {}, "C_q", "encoder_check")
    text = rebuild(folder)
    assert "under way, or was stopped, at step 250 of 340" in text and f"{confidence:.1%}" in text
    assert "Conditional accuracy" not in text and not folder.eval_file.exists()


def test_without_a_guide_the_target_has_no_classes_before_stage_2(folder):
    rewind(folder, {"guide.enabled": False}, "guide", "early_guide", "C_q", "encoder_check")
    text = rebuild(folder)
    assert "Nothing can label the target" in text and "Least confident" not in text
    assert set(re.findall(r'<path stroke="(#\w+)"', text)) == {"#9aa3af"}


def test_a_run_without_a_model_shows_its_curves(folder):
    folder.model_file.unlink()
    text = rebuild(folder)
    assert "no model to sample from yet" in text and "<polyline" in text and "<img" not in text


class NoiseModel:
    """Stands in for `Bulk`. Its images are noise, which compresses worst."""

    def __init__(self, shape, classes):
        self.shape, self.classes, self.rng = shape, classes, np.random.default_rng(0)
        self.networks, self.guide = self, self

    def sample(self, labels, *_):
        return self.rng.integers(0, 256, (len(labels), *self.shape), np.uint8)

    def encode(self, rows, _):
        return self.sample(rows) / np.float32(256)

    sample_latents, decode_bytes = encode, sample

    def predict(self, images, _):
        return self.rng.integers(0, self.classes, len(images)), self.rng.random(len(images))


@pytest.mark.parametrize(("shape", "classes"), [((20, 32, 3), 1000), ((128, 128, 3), 12)])
def test_many_classes_large_images_and_hostile_names(folder, shape, classes):
    names = tuple(f'<u>{index}"数字' + '"' * 100 for index in range(classes))
    model, saved, results = NoiseModel(shape, classes), folder.read_model(), folder.read_eval()
    settings = {"image_size": "{}x{}".format(*shape), "channels": 3, "source": "<u>"}
    config = configs.from_dict(settings, saved.record.config)
    saved = saved._replace(record=dataclasses.replace(saved.record, config=config, class_names=names))
    results["class_accuracy"] = results["health"]["class_shares"] = dict.fromkeys(names, 1 / classes)
    results["health"]["lacking_classes"] = names
    results["confusions"] = [{"requested": name, "judged": name, "share": 0.1} for name in names]
    source = data.Split(model.sample(names), np.arange(classes))
    target = data.Split(model.sample(range(50)), None, [f"<u>\udcff{index}.png" for index in range(50)])
    folder.grids.rmtree()
    files.write_whole(folder.grids / "0000001-align.png", b"damaged")
    for step in range(2, 7):
        cells = model.sample(range(20)).reshape(10, 2, *shape)
        files.write_whole(folder.grids / f"{step:07d}-align.png", grids.grid_png(cells))

    page.write_report(folder, saved, results, evidence.gather(model, names, source, target), target.images)
    content = folder.report_file.read_bytes()
    assert len(content) < 5_000_000 and b"<u>" not in content and b"Samples during training" in content
    assert all(escape(name[:12]) in content.decode() for name in names)
