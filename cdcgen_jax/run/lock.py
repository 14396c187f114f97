"""One training job to a run folder. A job that was killed holds nothing."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from cdcgen_jax import hosts
from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files

BEAT_SECONDS = 5.0


def _in_use(path: epath.Path) -> UserError:
    return UserError(f"Another job is training in {path.parent}. Stop it, or choose another --workdir.")


def hold(path: epath.Path) -> contextlib.AbstractContextManager[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return heartbeat_lock(path) if files.is_remote(path) else _system_lock(path)


@contextlib.contextmanager
def hold_for_all_hosts(path: epath.Path) -> Iterator[None]:
    """The first host takes the lock. If it cannot, every host stops."""
    with contextlib.ExitStack() as held:
        with hosts.failing_together():
            if hosts.is_lead():
                held.enter_context(hold(path))
        yield


@contextlib.contextmanager
def _system_lock(path: epath.Path) -> Iterator[None]:
    try:
        lock = filelock.FileLock(str(path)).acquire(timeout=0)
    except filelock.Timeout:
        raise _in_use(path) from None
    with lock:
        yield


@contextlib.contextmanager
def heartbeat_lock(path: epath.Path, beat: float = BEAT_SECONDS) -> Iterator[None]:
    """Buckets have no locks. The holder keeps rewriting `path`, and a newcomer watches whether anyone does."""

    def renew() -> str:
        token = uuid.uuid4().hex
        files.write_whole(path, token.encode())
        return token

    def claim(seen: str, wait: float) -> None:
        time.sleep(wait)
        if path.exists() and path.read_text() != seen:
            raise _in_use(path)

    def keep_beating() -> None:
        while not released.wait(beat):
            with contextlib.suppress(OSError):  # The next beat tries again.
                renew()

    if path.exists():
        claim(path.read_text(), 3 * beat)
    claim(renew(), beat / 2)
    released = threading.Event()
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        path.unlink(missing_ok=True)
