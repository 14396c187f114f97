import subprocess
import sys

import pytest

from cdcgen_jax import config as configs
from cdcgen_jax import main, planning
from cdcgen_jax.cli import config_files, options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config=quickstrat", "presets are"),
        ("--config=quickstart --config.align.step=3", "Did you mean config.align.steps"),
        ("--config=quickstart --config.align.steps=-3", "0 or more"),
        ("--config=quickstart --config.align.steps=2.5", "whole number"),
        ("--config=quickstart --config.align.lambda_s=nan", "lambda_s"),
        ("--config=quickstart --config.guide.enabled=maybe", "true or false"),
        ("--config=quickstart --config.image_size=30", "multiple of 4"),
        ("--config=quickstart --config.channels=2", "one of"),
        ("--config=quickstart --seed=1", "--config.seed"),
        ("--config=quickstart --wrkdir=x", "Did you mean --workdir"),
        ("--config=quickstart --config.align.enabled=false", "--init_from"),
        ("quickstart", "Unexpected argument"),
        ("--source=a", "--source and --target"),
        ("--mode=smaple", "sample"),
        ("--mode=sample --workdir=x --count=3", "needs --out"),
        ("--mode=sample --workdir=x --count=0 --out=y", "--count"),
        ("--mode=sample --workdir=x --count=1 --out=y", "no run"),
        ("--mode=sample --workdir=x --count=1 --out=y --config.seed=1", "fixed when"),
    ],
)
def test_mistakes_are_refused_before_any_work(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main.exit_status(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_help_and_mistakes_do_not_wait_for_jax():
    script = "import sys; from cdcgen_jax import main; main.exit_status(['--config=quickstart', '--config.sed=1']);"
    script += "sys.argv[1:] = ['--help']; main.main(); assert 'jax' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert all(f"--mode={mode}" in result.stdout for mode in options.MODES if mode != "train")


def test_the_presets_differ_as_their_names_say():
    presets = {name: config_files.read_config(name) for name in config_files.presets()}
    assert len(presets) == 8
    for name, config in presets.items():
        assert config.guide.enabled == (not name.endswith(("paper", "alignflow")))
        assert (config.align.gamma_s == config.align.gamma_t == 0) == name.endswith("alignflow")
        if name.startswith("usps_mnist"):
            twin = presets[name.replace("usps_mnist", "mnist_usps")]
            assert config == configs.from_dict({"source": "usps", "target": "mnist"}, twin)


def test_a_config_file_is_checked_like_the_flags(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def get_config():\n    return {'seed': 4, 'align': {'gamma_t': 0}}")
    assert config_files.read_config(str(path)) == configs.Config(seed=4, align=configs.AlignConfig(gamma_t=0))
    path.write_text("def get_config():\n    return {'sead': 4}")
    with pytest.raises(ValueError, match="config.seed"):
        config_files.read_config(str(path))


@pytest.mark.parametrize(
    ("source", "target", "size"),
    [
        ((28, 28), (16, 16), (16, 16)),
        ((28, 28), (8, 8), (16, 16)),
        ((5, 5), (5, 5), (8, 8)),
        ((9, 9), (480, 640), (28, 36)),
    ],
)
def test_the_model_s_size_follows_the_target(source, target, size, monkeypatch):
    monkeypatch.setattr(planning, "on_cpu", lambda: True)
    assert planning.choose_size((*source, 1), (*target, 3)) == size
