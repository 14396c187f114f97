"""Reproduces docs/results.md. Stopped and run again, it goes on where it was.

python -m benchmarks.results [--only main ...] [--runs FOLDER] [--tables_only]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import pairs, results_page

THIRD = "--config.effort=0.3333"


class Run(NamedTuple):
    group: str
    title: str
    flags: tuple[str, ...]
    seed: int = 0

    @property
    def name(self) -> str:
        return "-".join(
            [
                self.group,
                *"".join(c if c.isalnum() else " " for c in self.title).lower().split(),
                str(self.seed),
            ]
        )


def preset(group: str, title: str, name: str, *flags: str, seeds: int = 1) -> list[Run]:
    return [Run(group, title, (f"--config={name}", *flags), seed) for seed in range(seeds)]


def ablated(title: str, name: str, **settings: object) -> list[Run]:
    flags = (f"--config.{key.replace('__', '.')}={value}" for key, value in settings.items())
    return preset("ablation", title, name, THIRD, *flags)


RUNS = [
    *preset("main", "MNIST to USPS", "mnist_usps", seeds=3),
    *preset("main", "USPS to MNIST", "usps_mnist", seeds=3),
    *preset("paper", "MNIST to USPS", "mnist_usps_paper"),
    *preset("paper", "USPS to MNIST", "usps_mnist_paper"),
    *preset("quickstart", "MNIST to UCI digits", "quickstart", seeds=3),
    *preset("stability", "Quickstart", "quickstart", "--config.eval.enabled=false", seeds=10)[3:],
    *(Run("pairs", name, ()) for name in pairs.PAIRS),
    *ablated("Likelihood only", "mnist_usps_alignflow", align__adversarial=0),
    *ablated("Adversarial only", "mnist_usps_alignflow", align__lambda_s=0, align__lambda_t=0),
    *ablated("AlignFlow", "mnist_usps_alignflow"),
    *ablated("The paper", "mnist_usps_paper"),
    *ablated("Default", "mnist_usps"),
    *ablated("Without the guide", "mnist_usps", guide__enabled=False),
    *ablated("Without semantic consistency", "mnist_usps", align__semantic=0, condition__semantic=0),
    *ablated("Without class-aware critics", "mnist_usps", align__class_aware=False),
    *ablated("Without moment matching", "mnist_usps", condition__moment_matched=False),
    *ablated(
        "Likewise, with class losses weighted 1",
        "mnist_usps",
        condition__moment_matched=False,
        condition__beta_cl=1,
        condition__semantic=1,
    ),
]


def train(run: Run, folder: Path) -> None:
    """The run's wall time is kept beside it, and marks it as done."""
    flags = [*run.flags, f"--config.seed={run.seed}", f"--workdir={folder / run.name}"]
    if run.group == "pairs":
        source, target = pairs.write_pair(run.title, folder / "data")
        flags += [f"--source={source}", f"--target={target}"]
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "cdcgen_jax.main", *flags], check=True)
    (folder / f"{run.name}.json").write_text(json.dumps({"minutes": (time.monotonic() - began) / 60}))


def read(run: Run, folder: Path) -> dict | None:
    done = folder / f"{run.name}.json"
    if not done.exists():
        return None
    results = json.loads((folder / run.name / "eval.json").read_text()) | json.loads(done.read_text())
    rows = [json.loads(line) for line in (folder / run.name / "metrics.jsonl").read_text().splitlines()]
    return results | {"skipped": max(row["skipped"] for row in rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=Path, default=Path("runs/results"))
    parser.add_argument("--only", nargs="+", default=[""], help="train just the runs whose names start so")
    parser.add_argument("--tables_only", action="store_true", help="train nothing")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs" / "results.md")
    arguments = parser.parse_args()
    for prefix in [] if arguments.tables_only else arguments.only:
        for run in RUNS:
            if run.name.startswith(prefix) and read(run, arguments.runs) is None:
                train(run, arguments.runs)
    groups: results_page.Groups = {}
    for run in RUNS:
        if results := read(run, arguments.runs):
            groups.setdefault(run.group, {}).setdefault(run.title, []).append(results)
    arguments.page.write_text(results_page.fill(arguments.page.read_text(), groups))


if __name__ == "__main__":
    main()
