import time

import pytest

from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files, lock


@pytest.fixture
def path(tmp_path):
    return files.as_path(tmp_path / ".lock")


def test_the_lock_is_refused_while_held_and_free_afterwards(path):
    with lock.hold(path), pytest.raises(UserError, match="Another job is training"), lock.hold(path):
        pass
    with lock.hold(path):
        assert path.exists()


def test_a_beating_lock_is_refused(path, monkeypatch):
    sleep = time.sleep

    def until_the_next_beat(_):
        seen = path.read_text()
        while path.read_text() == seen:
            sleep(0.001)

    with lock.heartbeat_lock(path, beat=0.01):
        monkeypatch.setattr(time, "sleep", until_the_next_beat)
        with pytest.raises(UserError, match="Another job is training"), lock.heartbeat_lock(path, beat=0.01):
            pass
    assert not path.exists()


def test_the_heartbeat_lock_of_a_killed_job_is_taken_over(path):
    path.write_text("the last beat of a killed job")
    with lock.heartbeat_lock(path, beat=0.01):
        assert "killed" not in path.read_text()


def test_of_two_jobs_that_start_together_the_later_writer_wins(path, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: path.write_text("the other job"))
    with pytest.raises(UserError, match="Another job is training"), lock.heartbeat_lock(path):
        pass
    assert path.read_text() == "the other job"
