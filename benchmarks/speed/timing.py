"""Timing on a machine whose speed drifts: rivals take turns, and only times from one round are compared."""

import time
from collections.abc import Callable

import numpy as np

Work = Callable[[], object]
"""It returns only once its results are ready."""
MIN_ROUNDS = 3
USUAL_ROUNDS = 8
SETTLE_SECONDS = 0.05
"""Threads spin for some milliseconds after their last task, which would slow the next rival."""


def once(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turns(rivals: dict[str, Work], seconds: float) -> dict[str, np.ndarray]:
    """Each warmed-up rival's seconds a call in each round, from about `seconds` of work for each."""
    names, rounds, spent = list(rivals), [], 0.0
    while len(rounds) < MIN_ROUNDS or spent < seconds * len(names):
        first, medians = len(rounds) % len(names), {}
        for name in names[first:] + names[:first]:
            time.sleep(SETTLE_SECONDS)
            calls = [once(rivals[name])]
            while sum(calls) < seconds / USUAL_ROUNDS:
                calls.append(once(rivals[name]))
            medians[name], spent = np.median(calls), spent + sum(calls)
        rounds.append(medians)
    return {name: np.array([medians[name] for medians in rounds]) for name in names}


def typical(work: Work, seconds: float) -> float:
    """The median seconds a call of work that is warmed up."""
    return float(np.median(in_turns({"alone": work}, seconds)["alone"]))
