"""SIGTERM and Ctrl-C as a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Stopped(KeyboardInterrupt):
    """Training was saved and ended early because of a signal."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Gives a function that returns the signal received so far, or 0. A second Ctrl-C stops at once."""
    received = 0

    def note(number: int, _: object) -> None:
        nonlocal received
        if received == number == signal.SIGINT:
            raise Stopped(number)
        received = number

    # Only the main thread may set handlers, and only it gets signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
