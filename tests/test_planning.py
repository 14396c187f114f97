import numpy as np
import pytest

from cdcgen_jax import config as configs
from cdcgen_jax import data, planning


def planned_steps(count, **settings):
    images = data.from_arrays(np.zeros((count, 8, 8, 1), np.uint8), np.arange(count) % 10, None, "images")
    return planning.plan(configs.from_dict(settings), images, images).stage_steps


@pytest.fixture(autouse=True)
def on_a_cpu(monkeypatch):
    monkeypatch.setattr(planning, "on_cpu", lambda: True)


def test_stages_grow_with_the_data_up_to_the_documented_lengths():
    plans = [planned_steps(count) for count in (100, 1500, 3000, 5000, 7000, 20_000)]
    assert plans[-2] == plans[-1] == {"guide": 4000, "align": 1800, "condition": 500}
    for stage in plans[0]:
        assert (np.diff([plan[stage] for plan in plans[:-1]]) > 0).all()


def test_effort_scales_every_length_but_one_that_is_given():
    steps = planned_steps(7000, **{"effort": 0.5, "align.steps": 70})
    assert steps == {"guide": 2000, "align": 70, "condition": 250}
