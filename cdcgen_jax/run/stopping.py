"""SIGTERM and Ctrl-C as a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(KeyboardInterrupt):
    """The work ended early because of a signal."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


@contextlib.contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    # Only the main thread may set handlers, and only it gets signals.
    numbers = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def raising_signals() -> contextlib.AbstractContextManager[None]:
    """Raises `Stopped` wherever a signal finds the block."""

    def stop(number: int, _: object) -> None:
        raise Stopped(number)

    return _handling(stop)


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Gives a function that returns the signal received so far, or 0. A second Ctrl-C stops at once."""
    received = 0

    def note(number: int, _: object) -> None:
        nonlocal received
        if received == number == signal.SIGINT:
            raise Stopped(number)
        received = number

    with _handling(note):
        yield lambda: received
    if received:  # It came too late for the block to act on.
        raise Stopped(received)
