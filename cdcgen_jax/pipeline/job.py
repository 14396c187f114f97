"""Training, evaluating and reporting a run. The command line and `fit` both come through here."""

import contextlib
import hashlib
import logging
import time
from typing import Any

from jaxtyping import PyTree

from cdcgen_jax import hosts, planning, runtime
from cdcgen_jax.config import Config
from cdcgen_jax.data import Domains
from cdcgen_jax.errors import UserError
from cdcgen_jax.evaluation import health, protocol, summary
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.models.networks import build_networks
from cdcgen_jax.pipeline import setup
from cdcgen_jax.pipeline.stages import Stages
from cdcgen_jax.pipeline.trainer import Trainer
from cdcgen_jax.reporting import evidence, page
from cdcgen_jax.run import files, lock
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.model_file import SavedModel, read_model
from cdcgen_jax.run.record import Record, data_differences, refuse_differences
from cdcgen_jax.training.stage import Examples

log = logging.getLogger("cdcgen")


def train(folder: RunFolder, requested: Config, domains: Domains, init_from: str | None = None) -> None:
    """Does whatever the run in `folder` still lacks: training, evaluation and the report."""
    runtime.cache_compilations()
    runtime.keep_freed_memory()
    record = setup.decide_record(folder, requested, domains, init_from)
    hosts.wait_for_hosts()
    with lock.hold_for_all_hosts(folder.lock_file):
        if hosts.is_lead():
            if folder.find_record() not in (None, record):  # Perhaps another job came and went meanwhile.
                record = setup.decide_record(folder, requested, domains, init_from)
            folder.remove_leftovers()
            files.write_json(folder.record_file, record.to_json())
        log.info("%s", planning.describe(record.config))
        finished, evaluated, reported = hosts.from_lead(
            [_is_finished(folder), _is_evaluated(folder, domains, record.config), folder.report_file.exists()]
        )
        if finished:
            log.info("This run has finished training. To train longer, start a new one with --init_from.")
        else:
            _train_stages(folder, record, domains)
        if not (finished and evaluated):
            evaluate(folder, domains, record.config, full=record.config.eval.enabled)
        elif not reported:
            report(folder, domains)
        log.info("\n%s\n", summary.table(folder.read_eval() or {}))


def _is_finished(folder: RunFolder) -> bool:
    with contextlib.suppress(UserError):  # A damaged model is written again from the last checkpoint.
        return folder.model_file.exists() and read_model(folder.model_file).finished
    return False


def _evaluation_basis(domains: Domains, config: Config) -> str:
    """Changes with the evaluation's settings, the target's labels or the size of a test split."""
    facts = repr((config.eval, domains.source.test_count, domains.target.test_count)).encode()
    return hashlib.sha256(facts + domains.target.labels.tobytes()).hexdigest()[:16]


def _is_evaluated(folder: RunFolder, domains: Domains, config: Config) -> bool:
    with contextlib.suppress(UserError):  # A damaged file is written again.
        return (folder.read_eval() or {}).get("basis") == _evaluation_basis(domains, config)
    return False


def _train_stages(folder: RunFolder, record: Record, domains: Domains) -> None:
    def initial_weights() -> PyTree:
        return setup.parent_weights(RunFolder(record.init_from)) if record.init_from else {}

    source, target = (images.load(record.config.shape)[0] for images in (domains.source, domains.target))
    assert source.labels is not None
    trainer = Trainer(folder, record.config, initial_weights)
    Stages(folder, record, trainer, Examples(source.images, source.labels), target.images).train()
    hosts.wait_for_hosts()


def open_trained(folder: RunFolder, domains: Domains) -> tuple[SavedModel, Bulk]:
    """The run's latest model, once `domains` are known to be the data that it was trained on."""
    saved = folder.read_model()
    refuse_differences(folder.path, data_differences(saved.record, setup.domain_records(domains)))
    return saved, Bulk(build_networks(saved.record.config, len(saved.record.class_names)), saved.weights)


def evaluate(folder: RunFolder, domains: Domains, config: Config, full: bool = True) -> dict[str, Any]:
    """Writes `eval.json`, with the health measures and, if `full`, every metric, and then the report."""
    began, (saved, bulk) = time.monotonic(), open_trained(folder, domains)
    if not saved.finished:
        raise UserError(f"{folder.path} has not finished training. Finish it first, or use --mode=report.")
    results = protocol.evaluate(bulk, config, domains) if full else {}
    results["health"] = _health(folder, domains, saved, bulk)
    results["basis"] = _evaluation_basis(domains, config)
    results["seconds"] = round(time.monotonic() - began, 1)
    if hosts.is_lead():
        # Or a job killed here would leave an earlier report for good.
        folder.report_file.unlink(missing_ok=True)
        files.write_json(folder.eval_file, results)
    _report_model(folder, domains, saved, bulk, results)
    hosts.wait_for_hosts()
    return results


def report(folder: RunFolder, domains: Domains) -> None:
    """Writes `report.html` and the figures for the run as far as it has come. All hosts share the work."""
    [has_model] = hosts.from_lead([folder.model_file.exists()])
    if has_model:
        saved, bulk = open_trained(folder, domains)
        results = (saved.finished and folder.read_eval()) or {}
        # Beside a live job, hosts may have read different snapshots, yet they must make the same calls.
        unmeasured, before_stage_2 = hosts.largest_of_hosts([not results, "C_q" not in bulk.weights])
        if before_stage_2:
            bulk.weights.pop("C_q", None)
        if unmeasured and evidence.can_label(bulk):
            results["health"] = _health(folder, domains, saved, bulk)
        _report_model(folder, domains, saved, bulk, results)
    elif hosts.is_lead():
        page.write_early_report(folder, folder.read_record())
    hosts.wait_for_hosts()


def _health(folder: RunFolder, domains: Domains, saved: SavedModel, bulk: Bulk) -> dict[str, Any]:
    target = domains.target.load(bulk.networks.shape)[0].images
    return health.measure_health(bulk, target, saved.record.class_names, folder.read_metrics())


def _report_model(
    folder: RunFolder, domains: Domains, saved: SavedModel, bulk: Bulk, results: dict[str, Any]
) -> None:
    source, target = (images.load(bulk.networks.shape)[0] for images in (domains.source, domains.target))
    gathered = evidence.gather(bulk, saved.record.class_names, source, target)
    if hosts.is_lead():
        page.write_report(folder, saved, results, gathered, target.images)
