import signal

import pytest

from cdcgen_jax.run.stopping import Stopped, deferred_signals, raising_signals


def test_a_deferred_signal_lets_the_block_finish_and_is_not_lost():
    before, seen = signal.getsignal(signal.SIGTERM), []
    with pytest.raises(Stopped, match="SIGTERM"), deferred_signals() as received:
        seen.append(received())
        for _ in range(2):
            signal.raise_signal(signal.SIGTERM)
        seen.append(received())
    assert seen == [0, signal.SIGTERM]
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(
    ("block", "numbers"), [(deferred_signals, [signal.SIGINT] * 2), (raising_signals, [signal.SIGTERM])]
)
def test_a_second_ctrl_c_or_an_undeferred_signal_stops_at_once(block, numbers):
    with pytest.raises(Stopped) as stop, block():
        for number in numbers:
            signal.raise_signal(number)
        pytest.fail("The block went on.")
    assert stop.value.signal_number == numbers[-1]
