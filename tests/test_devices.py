"""What needs no second device. tests/pipeline/test_many_devices.py has the rest."""

import jax
import numpy as np
import pytest

from cdcgen_jax import devices


def test_the_hosts_shares_make_up_the_global_batch(monkeypatch):
    for name, value in {"device_count": 6, "process_count": 2, "local_device_count": 3}.items():
        monkeypatch.setattr(jax, name, lambda value=value: value)
    rows, shares = np.arange(24).reshape(12, 2), []
    for index in range(2):
        monkeypatch.setattr(jax, "process_index", lambda index=index: index)
        shares.append(devices.host_share(rows))
    assert shares[0].shape == (3, 2, 2)
    assert np.array_equal(np.reshape(shares, rows.shape), rows)


def scaled(offset, weight, rows):
    return {"scaled": weight * rows + offset, "sum": rows.sum(-1)}


@pytest.mark.parametrize("count", [0, 1, 4, 9])
def test_rows_are_mapped_whatever_their_number(count):
    rows = np.arange(2 * count, dtype=np.float32).reshape(count, 2)
    weight = devices.replicate(np.float32(3))
    result = devices.map_rows(lambda block: devices.compile_rows(scaled)(1, weight, block), 4, rows)
    assert np.array_equal(result["scaled"], 3 * rows + 1)
    assert np.array_equal(result["sum"], rows.sum(-1))


def test_work_side_by_side_keeps_its_order_and_passes_on_a_failure():
    assert devices.side_by_side(lambda n: n * n, range(20)) == [n * n for n in range(20)]
    with pytest.raises(ZeroDivisionError):
        devices.side_by_side(lambda n: 1 / n, [1, 0])


def test_more_jobs_than_threads_can_each_map_rows():
    rows, count = np.ones((9, 2), np.float32), 2 * devices.MAX_THREADS
    weight = devices.replicate(np.float32(1))

    def job(n):
        result = devices.map_rows(lambda block: devices.compile_rows(scaled)(1, weight, block), 4, n * rows)
        return result["sum"]

    assert np.array_equal(devices.side_by_side(job, range(count)), [[2 * n] * 9 for n in range(count)])


def test_a_step_that_donates_its_state_leaves_the_hosts_copy_alone():
    start = np.ones(1024, np.float32)
    step = devices.compile_step(lambda state, frozen, batch: state + frozen + batch)
    assert (devices.to_host(step(devices.replicate(start), 1, 1)) == 3).all()
    assert (start == 1).all()
