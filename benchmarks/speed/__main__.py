"""Speed on this machine's CPU or GPU, as Markdown tables and JSON. From the repository's root:

    python -m benchmarks.speed --parts=peer,steps --shapes=16x16x1 --batches=16,256 --out=speed.json

  peer        the alignment step, sampling and translation over PyTorch's; fails if their results differ
  steps       every stage's step, and its share of the matrix-product rate
  api         sample, translate, label and score from Python
  overhead    the real training loop against the bare step
  cli         whole processes: --help, a refused flag, sample, translate, label and score
  eval        the whole process of --mode=eval, once
  files       writing and loading folders of PNGs
  quickstart  the whole quickstart with empty caches, once
  quality     class kept on MNIST to USPS against the time since launch; it downloads both sets

Rows are merged into --out as they are measured, and its tables are printed. --parts= only prints them.
"""

import argparse
import functools
import importlib.util
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from benchmarks.speed import api, first_quality, overhead, processes, results, steps
from benchmarks.speed.results import Row
from benchmarks.speed.workload import Workload
from cdcgen_jax import UserError, planning, runtime
from cdcgen_jax.run import record

PARTS = ("peer", "steps", "api", "overhead", "cli", "eval", "files", "quickstart", "quality")


def _several(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def comma_separated(text: str) -> list[Any]:
        return [kind(item) for item in text.split(",") if item]

    return comma_separated


def _among(*choices: str) -> Callable[[str], str]:
    def choice(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return choice


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _shape(text: str) -> tuple[int, int, int]:
    height, width, channels = map(_positive, text.split("x"))
    return height, width, channels


def _settings(text: str) -> dict[str, str]:
    return dict(item.split("=") for item in text.split(",") if item)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benchmarks.speed", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add, numbers, modes = parser.add_argument, _several(_positive), ("eager", "compiled")
    add("--parts", type=_several(_among(*PARTS)), default=PARTS, help="by default all")
    add("--shapes", type=_several(_shape), default="16x16x1,32x32x3,64x64x3", help="%(default)s")
    add("--batches", type=numbers, help="for peer, steps and overhead; by default the planned one")
    add("--counts", type=numbers, default="10,1000", help="images a call for api: %(default)s")
    add("--files", type=numbers, default="10000", help="images a folder for files: %(default)s")
    add("--modes", type=_several(_among(*modes)), default=modes, help="of PyTorch: eager,compiled")
    add("--seconds", type=float, default=2.0, help="for each measurement, or three calls: %(default)s")
    add("--repeats", type=_positive, default=3, help="of each command after its first call: %(default)s")
    add("--workdir", type=Path, help="a finished run for cli and eval, instead of untrained ones at --shapes")
    add("--settings", type=_settings, default="", help="instead of the defaults, as in flow.width=32,seed=1")
    add("--cold", action="store_true", help="start with no compiled JAX code, to time compiling in full")
    add("--out", type=Path, help="a JSON file to write or add to")
    options = parser.parse_args()
    if not options.modes:
        parser.error("--modes is empty")
    options.caches = "cold" if options.cold else "cache as found"
    return options


def _peer(workload: Workload, options: argparse.Namespace) -> Iterator[Row]:
    from benchmarks.speed import against_peer

    return against_peer.measure(workload, options)


def measurements(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Iterator[Row]]]:
    parts = list(options.parts)
    if "peer" in parts and importlib.util.find_spec("torch") is None:
        print("Skipping the peer, which needs the `peer` extra: pip install -e '.[peer]'", file=sys.stderr)
        parts.remove("peer")

    @functools.cache
    def workload(shape: tuple[int, int, int]) -> Workload:
        return Workload(shape, options.settings, Path(tempfile.mkdtemp(dir=scratch)))

    in_process = {"peer": _peer, "steps": steps.measure, "api": api.measure, "overhead": overhead.measure}
    on_a_run = {"cli": processes.inference, "eval": processes.evaluation}
    on_their_own = {
        "cli": processes.start_up,
        "files": processes.folders,
        "quickstart": processes.quickstart,
        "quality": first_quality.measure,
    }
    for part in parts:
        if part in on_their_own:
            yield part, on_their_own[part](options)
        if part in in_process:
            yield from ((part, in_process[part](workload(shape), options)) for shape in options.shapes)
        if part in on_a_run:
            runs = [options.workdir] if options.workdir else (workload(shape).run for shape in options.shapes)
            yield from ((part, on_a_run[part](run, options)) for run in runs)


def main() -> None:
    options = parse()
    # PyTorch and child processes need room on the GPU. The allocator's tuning holds for both frameworks.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    runtime.keep_freed_memory()
    rows = results.read(options.out)
    with tempfile.TemporaryDirectory() as scratch:
        if options.cold:
            os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{scratch}/compiled"
            jax.config.update("jax_compilation_cache_dir", f"{scratch}/compiled")
        runtime.cache_compilations()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        context = {
            "hardware": f"{planning.hardware()}, {cores} {platform.machine()} cores",
            "settings": ",".join(f"{key}={value}" for key, value in options.settings.items()),
            "versions": record.versions(),
            "arguments": sys.argv[1:],
        }
        for part, measured in measurements(options, Path(scratch)):
            for each in measured:
                print(f"Measured {part}: {each['work']} {each['shape']}", file=sys.stderr)
                rows = results.merged([*rows, {"part": part, **each, **context}])
                if options.out:
                    results.write(options.out, rows)
    print(results.markdown(rows))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
