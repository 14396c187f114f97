"""The modes that need the run's data: train, eval and report."""

import logging
import shlex
import tempfile
from typing import Any

import numpy as np

from cdcgen_jax import config as configs
from cdcgen_jax import data, planning
from cdcgen_jax.cli.inference_modes import data_options
from cdcgen_jax.config import Config
from cdcgen_jax.errors import UserError
from cdcgen_jax.evaluation import summary
from cdcgen_jax.pipeline import job, rehearsal, setup
from cdcgen_jax.reporting import grids
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.training.stage import Examples

SHEET_ROWS, SHEET_COLUMNS = 20, 12
log = logging.getLogger("cdcgen")


def _open(config: Config, flags: Any) -> data.Domains:
    if not (config.source and config.target):
        raise UserError(
            "There is no data to read. Give both --source and --target, or a --config that names them."
        )
    return data.open_domains(config.source, config.target, data_options(flags))


def train(flags: Any, folder: RunFolder, named: Config | None, settings: dict[str, str]) -> None:
    requested = configs.from_dict(settings, named or setup.base_config(folder, flags.init_from))
    setup.check_settings(folder, requested, flags.init_from)
    domains = _open(requested, flags)
    for role, images in domains.by_name.items():
        size = "×".join(map(str, images.native_shape))
        log.info(
            "%s: %s, %s training images of %s.", role.title(), images.name, f"{images.train_count:,}", size
        )
    if flags.dry_run:
        _dry_run(setup.decide_record(folder, requested, domains, flags.init_from).config, domains)
        return
    job.train(folder, requested, domains, flags.init_from)
    log.info(
        "The results are in %s: start with report.html. For labelled images, run\n"
        "  cdcgen --mode=sample --workdir=%s --count=1000 --out=synthetic",
        folder.path,
        shlex.quote(str(folder.path)),
    )


def _dry_run(config: Config, domains: data.Domains) -> None:
    source, target = (images.load(config.shape)[0] for images in (domains.source, domains.target))
    names, rng = domains.source.class_names or (), np.random.default_rng(0)
    assert source.labels is not None
    log.info("Source images in each class:")
    for name, count in zip(names, np.bincount(source.labels), strict=True):
        log.info("  %-24s%9d", name, count)
    log.info(
        "The target has %s.", "labels, for evaluation only" if domains.target.class_names else "no labels"
    )
    log.info("%s", planning.describe(config))

    classes = range(min(len(names), SHEET_ROWS))
    rows = np.stack(
        [np.resize(rng.permutation(np.flatnonzero(source.labels == c)), SHEET_COLUMNS) for c in classes]
    )
    cells = np.concatenate(
        [source.images[rows], target.images[rng.choice(len(target.images), rows.shape)]], 1
    )
    with tempfile.NamedTemporaryFile(prefix="cdcgen-contact-sheet-", suffix=".png", delete=False) as sheet:
        sheet.write(grids.grid_png(cells))
    log.info("Contact sheet, with the source on the left and the target on the right: %s", sheet.name)

    examples = (
        Examples(source.images, source.labels),
        Examples(target.images, np.zeros(len(target.images), int)),
    )
    seconds = rehearsal.expected_seconds(config, rehearsal.untrained_stages(config, len(names), *examples))
    log.info("Expected time: roughly %d min of training, then evaluation.", max(round(seconds / 60), 1))


def evaluate(flags: Any, folder: RunFolder, settings: dict[str, str]) -> None:
    stored = folder.read_record().config
    config = configs.from_dict(settings, stored)
    config = configs.from_dict({"eval.steps": config.eval.steps or stored.eval.steps}, config)
    log.info("%s", summary.table(job.evaluate(folder, _open(config, flags), config)))
    log.info("Wrote %s.", folder.eval_file)


def report(flags: Any, folder: RunFolder, settings: dict[str, str]) -> None:
    job.report(folder, _open(configs.from_dict(settings, folder.read_record().config), flags))
    log.info("Wrote %s.", folder.report_file)
