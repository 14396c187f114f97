"""One status line a stage: a bar on a terminal, and plain lines anywhere else."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

PLAIN_LINE_SECONDS = 15
SHOWN = ("loss", "confidence", "mle_s", "mle_t", "adv_s", "adv_t", "L_E", "L_Cr", "L_Cl")
log = logging.getLogger("cdcgen")


@contextlib.contextmanager
def progress(name: str, first: int, steps: int) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Gives a function to call with the step and its metrics. It is as quiet as the `cdcgen` logger."""
    drawn = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    began, last_line = time.monotonic(), -math.inf

    def show(step: int, metrics: dict[str, float]) -> None:
        nonlocal last_line
        losses = " ".join(f"{key}={metrics[key]:.2f}" for key in SHOWN if key in metrics)
        if drawn:
            bar.set_postfix_str(losses, refresh=False)
            bar.update(step - bar.n)
        elif step == steps or time.monotonic() - last_line > PLAIN_LINE_SECONDS:
            last_line, rate = time.monotonic(), metrics["steps_per_second"]
            timing = f"{tqdm.format_interval((steps - step) / rate)} left"
            timing = f"done in {tqdm.format_interval(last_line - began)}" if step == steps else timing
            log.info("%s %d/%d  %s  %.1f steps/s  %s", name, step, steps, losses, rate, timing)

    with tqdm(
        desc=name, total=steps, initial=first, unit="step", dynamic_ncols=True, disable=not drawn
    ) as bar:
        yield show
