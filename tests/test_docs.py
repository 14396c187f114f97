"""The manual's examples run, and its flags, settings and links exist."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from cdcgen_jax import config as configs
from cdcgen_jax import main
from cdcgen_jax.cli import options
from cdcgen_jax.pipeline import setup
from tests import tiny

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
SETTINGS = configs.as_flat(configs.Config())
FLAGS = set(options.define_flags())


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for tag, text in fenced if tag == language]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if blocks(page, "python")])
def test_python_examples_run(name, tiny_run, tmp_path, monkeypatch):
    """The tiny run stands in for the quickstart, and its settings for the defaults."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run, "runs/quickstart")
    if "model/sampler.jax" in PAGES[name].read_text():
        main.run(["--mode=export", "--workdir=runs/quickstart", "--out=model"])
    small = configs.from_dict(tiny.SETTINGS | {"eval.enabled": False})
    monkeypatch.setattr(setup, "base_config", lambda *_: small)
    variables = dict(zip(("source_images", "source_labels", "target_images"), tiny.domains(), strict=False))
    for block in blocks(PAGES[name], "python"):
        exec(block, variables)
    if "get_config" in variables:
        assert configs.from_dict(variables["get_config"]()).augment.rotation == 0


def test_the_example_script_scores_well(tiny_run, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(tiny_run)])
    assert runpy.run_path(str(ROOT / "examples/synthetic_training.py"))["accuracy"] > 0.85


@pytest.mark.parametrize("name", PAGES)
def test_commands_parse_and_settings_and_links_exist(name):
    text = PAGES[name].read_text()
    for line in "".join(blocks(PAGES[name], "") + blocks(PAGES[name], "bash")).splitlines():
        if command := re.match(r"(?:\.venv/bin/)?cdcgen ([^#]*)", line):
            options.parse(command[1].split())
    keys = set(re.findall(r"--config\.([a-z_.]*[a-z])\b(?!\.[A-Z])", text))
    assert keys <= set(SETTINGS)
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (PAGES[name].parent / link).exists(), link


def test_the_reference_has_every_flag_and_every_default():
    text = PAGES["reference.md"].read_text()
    assert set(re.findall(r"`--([a-z_]+)", text)) == FLAGS
    rows = re.findall(r"^\| (`[a-z_.`, ]+`) \| ?(\S*) \|", text.split("## Settings")[1], re.MULTILINE)
    documented = {key: default for keys, default in rows for key in re.findall(r"`(.*?)`", keys)}
    assert documented == {
        key: "auto" if value == 0 and key != "seed" else str(value) for key, value in SETTINGS.items()
    }
