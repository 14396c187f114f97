import shutil

import pytest

from cdcgen_jax import main
from cdcgen_jax.run import trees
from cdcgen_jax.run.folder import RunFolder
from tests.pipeline import runs


def weights(run, *names):
    stored = RunFolder(run).read_model().weights
    return trees.checksum({name: stored[name] for name in names})


def test_training_goes_on_from_the_parents_flows_and_needs_the_parent_no_more(straight, copy, tmp_path):
    parent, child = copy(straight.path), tmp_path / "child"
    runs.train_until("align", 10, child, f"--init_from={parent}")
    shutil.rmtree(parent)
    runs.train(child)
    rows, earlier = RunFolder(child).read_metrics(), RunFolder(straight.path).read_metrics()
    assert {row["stage"] for row in rows} == {"align", "condition"}
    assert rows[0]["mle_t"] < next(row for row in earlier if row["stage"] == "align")["mle_t"]
    assert weights(child, "guide") == weights(straight.path, "guide")
    assert weights(child, "F_t") != weights(straight.path, "F_t")


def test_stage_2_is_redone_on_the_same_flows(straight, tmp_path):
    runs.train(tmp_path, f"--init_from={straight.path}", "--config.align.enabled=false", "--config.seed=1")
    assert {row["stage"] for row in RunFolder(tmp_path).read_metrics()} == {"condition"}
    assert weights(tmp_path, "F_s", "F_t", "guide") == weights(straight.path, "F_s", "F_t", "guide")
    assert weights(tmp_path, "C_q") != weights(straight.path, "C_q")
    assert RunFolder(tmp_path).read_model().finished


@pytest.mark.parametrize(
    ("parent", "flag", "complaint"),
    [
        ("align", "--config.flow.width=24", "config.flow.width: 16 there, 24 here"),
        ("guide", "--config.seed=1", "has not started to train its flows"),
        (None, "--config.align.enabled=false", "Name that run with --init_from"),
    ],
)
def test_a_start_that_cannot_work_is_refused(stopped, flags, tmp_path, parent, flag, complaint):
    start = [f"--init_from={stopped[parent]}"] if parent else flags
    status, message = main.outcome([f"--workdir={tmp_path / 'new'}", *start, flag])
    assert status == 2 and complaint in message
    assert not (tmp_path / "new").exists()
