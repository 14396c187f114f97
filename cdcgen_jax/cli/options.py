"""The flags, and which mode takes which. Nothing here imports JAX, so a mistake is refused at once."""

import difflib
from dataclasses import dataclass
from typing import Any

from absl import flags

from cdcgen_jax import config as configs
from cdcgen_jax.errors import UserError

HELP = """\
cdcgen: labelled synthetic images for a domain that has no labels.

Train. The same command again resumes.
  cdcgen --config=quickstart
  cdcgen --source=labelled/ --target=unlabelled/ --workdir=runs/mine
  cdcgen --config=mnist_usps --config.seed=1 --config.effort=2 --dry_run

Use a trained run. Each of these also takes --workdir=RUN.
  cdcgen --mode=sample --count=1000 --out=synthetic/
         [--labels=3,7] [--domain=target|source] [--seed=S] [--temperature=T] [--min_confidence=P]
  cdcgen --mode=translate --input=photos/ --to=target|source --out=translated/
  cdcgen --mode=label --input=photos/ --out=labels.csv
  cdcgen --mode=score --input=photos/ --out=scores.csv
  cdcgen --mode=export --out=model/
  cdcgen --mode=eval
  cdcgen --mode=report

  --config=NAME|FILE     a preset, such as quickstart, mnist_usps or usps_mnist, or a config file
  --config.KEY=VALUE     one setting, such as seed, effort, image_size or align.steps
  --source --target      a folder, .zip, .npz, .npy, built-in name or tfds:NAME; so is --input
  --out                  a .npz, or else a folder of PNGs; --overwrite replaces earlier output
  --workdir              the run's folder, by default runs/<config>
  --init_from=RUN        start a new run from another's weights
  --manual_dir=DIR       data files that you downloaded yourself; --data_dir is the cache
  --skip_bad_images      go on without unreadable images

Every flag and setting: docs/reference.md
"""

READING = ("data_dir", "manual_dir", "skip_bad_images")
WRITING = ("out", "overwrite")
EVERYWHERE = ("mode", "workdir", "config", "distributed", "coordinator", "num_processes", "process_id")
MODES = {
    # mode: (the flags that it needs, the others that it takes)
    "train": ((), ("source", "target", "init_from", "dry_run", *READING)),
    "sample": (("count", "out"), ("labels", "domain", "seed", "temperature", "min_confidence", *WRITING)),
    "translate": (("input", "out"), ("to", *READING, *WRITING)),
    "label": (("input", "out"), ("domain", *READING, *WRITING)),
    "score": (("input", "out"), ("domain", *READING, *WRITING)),
    "export": (("out",), WRITING),
    "eval": ((), ("source", "target", *READING)),
    "report": ((), ("source", "target", *READING)),
}
MAX_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Command:
    flags: Any
    settings: dict[str, str]
    """The values of --config.KEY, and of --source and --target."""


def define_flags() -> flags.FlagValues:
    """`HELP` describes them."""
    values = flags.FlagValues()
    values.set_gnu_getopt(True)
    shared: dict[str, Any] = {"help": "See --help.", "flag_values": values}
    flags.DEFINE_enum("mode", "train", list(MODES), **shared)
    for name in (
        "config",
        "workdir",
        "source",
        "target",
        "input",
        "out",
        "init_from",
        "data_dir",
        "manual_dir",
        "coordinator",
    ):
        flags.DEFINE_string(name, None, **shared)
    for name in ("dry_run", "overwrite", "skip_bad_images", "distributed"):
        flags.DEFINE_bool(name, False, **shared)
    for name in ("domain", "to"):
        flags.DEFINE_enum(name, "target", ["target", "source"], **shared)
    flags.DEFINE_list("labels", None, **shared)
    flags.DEFINE_integer("count", None, lower_bound=1, upper_bound=MAX_COUNT, **shared)
    flags.DEFINE_integer("seed", 0, **shared)
    flags.DEFINE_float("temperature", 1.0, **shared)
    flags.DEFINE_float("min_confidence", 0.0, **shared)
    flags.DEFINE_integer("num_processes", None, lower_bound=1, **shared)
    flags.DEFINE_integer("process_id", None, lower_bound=0, **shared)
    return values


def parse(arguments: list[str]) -> Command:
    settings, rest, remaining = {}, [], iter(arguments)
    for argument in remaining:
        if argument.startswith("--config."):
            key, equals, value = argument.removeprefix("--config.").partition("=")
            settings[key] = value if equals else next(remaining, "")
        else:
            rest.append(argument)
    values = define_flags()
    try:
        stray = values(["cdcgen", *rest])[1:]
    except flags.UnrecognizedFlagError as error:
        known = [*values, *(f"config.{key}" for key in configs.as_flat(configs.Config()))]
        near = difflib.get_close_matches(error.flagname, known, n=1, cutoff=0.5)
        hint = f"Did you mean --{near[0]}?" if near else "See cdcgen --help."
        raise UserError(f"There is no flag --{error.flagname}. {hint}") from None
    except flags.Error as error:
        raise UserError(f"{error}. See cdcgen --help.") from None
    if stray:
        raise UserError(
            f"Unexpected argument {stray[0]!r}. Flags look like --workdir=runs/mine; see cdcgen --help."
        )
    configs.from_dict(settings)
    _check_mode(values, settings)
    return Command(
        values, settings | {d: str(values[d].value) for d in ("source", "target") if values[d].value}
    )


def _check_mode(values: flags.FlagValues, settings: dict[str, str]) -> None:
    needed, allowed = MODES[values.mode]
    for name in values:
        if values[name].present and name not in (*needed, *allowed, *EVERYWHERE):
            modes = [mode for mode, names in MODES.items() if name in (*names[0], *names[1])]
            hint = (
                "Training's seed is --config.seed."
                if name == "seed"
                else f"It belongs to --mode={'|'.join(modes)}."
            )
            raise UserError(f"--mode={values.mode} does not take --{name}. {hint}")
        if values[name].value in ("", []):
            raise UserError(f"--{name} is empty. Give it a value, or leave it out.")
    if missing := [f"--{name}" for name in needed if values[name].value is None]:
        raise UserError(f"--mode={values.mode} needs {' and '.join(missing)}. See cdcgen --help.")
    for key in settings:
        if values.mode != "train" and not (values.mode == "eval" and key.startswith("eval.")):
            raise UserError(
                f"--config.{key} was fixed when the run was trained. Leave it out of --mode={values.mode}."
            )
    cluster = [values.coordinator, values.num_processes, values.process_id]
    if cluster.count(None) not in (0, 3) or (
        values.coordinator and values.process_id >= values.num_processes
    ):
        raise UserError(
            "Give --coordinator=HOST:PORT, --num_processes=N and --process_id (0 to N−1) together."
        )
    if not (values.workdir or values.config or (values.source and values.target)):
        what = "--config=quickstart, or --source and --target" if values.mode == "train" else "--workdir=RUN"
        raise UserError(f"Say what to work on: give {what}. See cdcgen --help.")
