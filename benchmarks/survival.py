"""Whether a small run survives being killed, and whether its memory stays flat. From the repository's root:

    python -m benchmarks.survival kills [--kills 20] [--runs 20] [--jobs 1] [--seed 0]
    python -m benchmarks.survival memory [--steps 4000]

`kills` shares the kills among the runs, restarts a run after each, and compares how it ends with an
uninterrupted run. A kill comes a random time after the checkpoint of a random step, or during start-up.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cdcgen_jax.run import trees
from tests import tiny

STAGES = ("guide", "align", "condition")
SIGNALS = (signal.SIGTERM, signal.SIGKILL)
START_UP_SHARE = 0.1
START_UP_SECONDS = 4.0
DELAY_SECONDS = 0.3


def checkpoint_steps(run: Path) -> list[int]:
    return [int(path.name) for path in run.glob("checkpoints/*") if path.name.isdecimal()]


def differences(run: Path, reference: Path) -> list[str]:
    """The arrays of the model that differ in any bit, and `metrics.jsonl` if it differs in more than speed."""

    def weights(folder: Path) -> dict[str, bytes]:
        flat = trees.to_flat(trees.from_npz((folder / "model.npz").read_bytes()))
        return {key: array.tobytes() for key, array in flat.items() if key != "header"}

    def metrics(folder: Path) -> list[dict[str, Any]]:
        lines = (folder / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) | {"steps_per_second": None} for line in lines]

    ours, theirs = weights(run), weights(reference)
    changed = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))
    return changed + ["metrics.jsonl"] * (metrics(run) != metrics(reference))


def start(run: Path, flags: list[str]) -> subprocess.Popen[str]:
    command = tiny.command(*flags, "--config.eval.enabled=false", f"--workdir={run}")
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(job: subprocess.Popen[str], *statuses: int) -> None:
    """Ends the benchmark unless the job ends with one of `statuses`, and says no more than that it stopped."""
    errors = job.communicate()[1]
    quiet = not errors or (errors.startswith("\nStopped.") and errors.count("\n") == 3)
    if job.returncode not in statuses or not quiet:
        sys.exit(f"A job ended with status {job.returncode}:\n{errors}")


def kill(run: Path, flags: list[str], step: int, number: int, rng: random.Random) -> str:
    """Starts the run and kills it after `step`, or while it starts if that is negative. Says what happened."""
    job = start(run, flags)
    began = max(checkpoint_steps(run), default=0)
    while step >= 0 and job.poll() is None and max(checkpoint_steps(run), default=0) <= max(step, began):
        time.sleep(0.05)
    time.sleep(rng.uniform(0, START_UP_SECONDS if step < 0 else DELAY_SECONDS))
    job.send_signal(number)
    finish(job, 0, -number, 128 + number)
    name = signal.Signals(number).name if job.returncode else "too late"
    return f"{name} ({max(checkpoint_steps(run), default=0)})"


def kills(folder: Path, flags: list[str], options: argparse.Namespace) -> None:
    total = sum(tiny.SETTINGS[f"{stage}.steps"] for stage in STAGES)

    def survive(index: int) -> list[str]:
        run, rng = folder / str(index), random.Random(f"{options.seed} {index}")
        share = range(index, options.kills, options.runs)
        steps = sorted(rng.randrange(-int(START_UP_SHARE * total), total) for _ in share)
        often = [*flags, "--config.checkpoint_seconds=0.1"]
        events = [kill(run, often, step, SIGNALS[(index + n) % 2], rng) for n, step in enumerate(steps)]
        finish(start(run, flags), 0)
        return events

    print("| Run | Kills (newest checkpoint afterwards) | Differences |\n|---:|---|---|")
    with ThreadPoolExecutor(options.jobs) as pool:
        reference, failures = pool.submit(lambda: finish(start(folder / "reference", flags), 0)), 0
        for index, events in enumerate(pool.map(survive, range(options.runs))):
            reference.result()
            changed = differences(folder / str(index), folder / "reference")
            failures += bool(changed)
            print(f"| {index + 1} | {', '.join(events)} | {', '.join(changed[:3]) or 'none'} |", flush=True)
    print(f"{options.runs - failures} of {options.runs} runs ended identical to the uninterrupted run.")
    sys.exit(bool(failures))


def memory(folder: Path, flags: list[str], options: argparse.Namespace) -> None:
    run, readings = folder / "run", []
    lengths = [f"--config.{stage}.steps={options.steps}" for stage in STAGES]
    job = start(run, [*flags, *lengths, "--config.checkpoint_seconds=1"])
    while job.poll() is None:
        listed = subprocess.run(["ps", "-o", "rss=", "-p", str(job.pid)], capture_output=True).stdout
        readings.append((max(checkpoint_steps(run), default=0) / options.steps, int(listed or 0) / 1024))
        time.sleep(0.25)
    finish(job, 0)
    done, resident = np.array(readings).T
    print(
        "| Stage | Median resident MiB in its first quarter | Second | Third | Fourth |\n|---|---:|---:|---:|---:|"
    )
    for index, stage in enumerate(STAGES):
        quarters = (resident[(done > index + q / 4) & (done < index + (q + 1) / 4)] for q in range(4))
        print(f"| {stage} | " + " | ".join(f"{np.median(part):.0f}" for part in quarters) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["kills", "memory"])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument(
        "--runs", type=int, default=20, help="fewer runs are quicker, and each is killed more often"
    )
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=4000, help="of each stage, for memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        {"kills": kills, "memory": memory}[options.mode](folder, tiny.write_domains(folder), options)


if __name__ == "__main__":
    main()
