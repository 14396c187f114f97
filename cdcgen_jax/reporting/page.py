"""Puts the report together and writes it."""

import contextlib
import importlib.resources
import os
import string
from html import escape
from typing import Any

import numpy as np

from cdcgen_jax.evaluation import summary
from cdcgen_jax.reporting import charts, figures, galleries, grids, markup, tables, tsne
from cdcgen_jax.reporting.copying import measure_copying
from cdcgen_jax.reporting.evidence import FEATURED, Evidence
from cdcgen_jax.reporting.sheets import Scatter, Sheet, shorten
from cdcgen_jax.run import files
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.model_file import SavedModel
from cdcgen_jax.run.record import Record

MOMENTS, MOMENT_COLUMNS = 6, 2


def write_early_report(folder: RunFolder, record: Record) -> None:
    """For a run that has no model yet."""
    log_rows = folder.read_metrics()
    text = (
        f"{_progress(record, log_rows[-1]['step'] if log_rows else 0)} There is no model to sample from yet."
    )
    _write(
        folder,
        record,
        [tables.notice("unknown", text), _curves(log_rows), tables.run_facts(record, log_rows, {})],
    )


def write_report(
    folder: RunFolder,
    saved: SavedModel,
    results: dict[str, Any],
    evidence: Evidence,
    target_images: np.ndarray,
) -> None:
    """Writes the page and the paper's figures. `results` is `eval.json`, or as much of it as is known."""
    record, log_rows, scatter = saved.record, folder.read_metrics(), _scatter(evidence)
    pictures = {
        "translations": figures.sheets_png(evidence.translations, across=1),
        "latent_space": figures.scatter_png(scatter),
        "conditional_samples": figures.sheets_png(
            evidence.samples.blocks(2 * galleries.BLOCK_ROWS), across=5
        ),
    }
    for name, content in pictures.items():
        files.write_whole(folder.figures / f"{name}.png", content)
    copying = measure_copying(evidence.look_alikes, evidence.real, target_images)
    parts = [
        *_notices(saved, results),
        markup.box("pair first", tables.headlines(results), galleries.overview(evidence)),
        galleries.samples(evidence, len(record.class_names)),
        galleries.translations(evidence),
        galleries.latent_space(evidence, scatter),
        galleries.interpolations(evidence),
        galleries.copying(copying, len(target_images)),
        tables.classes(results),
        galleries.doubts(evidence),
        tables.all_measures(results),
        _curves(log_rows),
        galleries.history(_history(folder, record)),
        tables.run_facts(record, log_rows, results),
    ]
    _write(folder, record, parts)


def _progress(record: Record, step: int) -> str:
    total = sum(record.config.stage_steps.values())
    return f"Training is under way, or was stopped, at step {step:,} of {total:,}."


def _notices(saved: SavedModel, results: dict[str, Any]) -> list[str]:
    health = results.get("health")
    verdict = summary.verdict_text(health) if health else "Nothing can label the target before stage 2."
    if health and saved.finished:
        return [tables.notice(health["verdict"], verdict)]
    return [
        tables.notice("unknown", f"{_progress(saved.record, saved.step)} All that follows is provisional."),
        markup.paragraph(
            shorten(f"If it ended here: {verdict}" if health else verdict, tables.VERDICT_LENGTH)
        ),
    ]


def _scatter(evidence: Evidence) -> Scatter:
    latents, classes = (
        np.concatenate([d["source"], d["target"]]) for d in (evidence.latents, evidence.latent_classes)
    )
    is_target = np.arange(len(latents)) >= len(evidence.latents["source"])
    return Scatter(tsne.embed(latents), classes, is_target, evidence.featured)


def _curves(log_rows: list[dict[str, Any]]) -> str:
    note = (
        "Each point is one batch. A critic's accuracy near 0.5 means that it cannot tell the two sides apart."
    )
    drawn = charts.curves(log_rows)
    return markup.section("Training curves", note, markup.box("charts", *drawn)) if drawn else ""


def _history(folder: RunFolder, record: Record) -> Sheet | None:
    """A few of the fixed-noise grids that training left, side by side."""
    paths = sorted(folder.grids.glob("*-*.png"), key=os.fspath) if folder.grids.exists() else []
    moments = {}
    for index in np.linspace(0, len(paths) - 1, min(MOMENTS, len(paths))).round().astype(int):
        step, _, stage = paths[index].stem.partition("-")
        with contextlib.suppress(OSError, ValueError):  # A damaged picture is only left out.
            cells = grids.read_grid(paths[index].read_bytes(), record.config.shape)
            moments[f"{stage} {int(step):,}"] = cells[:FEATURED, :MOMENT_COLUMNS]
    if not moments:
        return None
    cells = np.concatenate(list(moments.values()), 1)
    names = [shorten(name) for name in record.class_names[: len(cells)]]
    return Sheet(cells, names, [(title, MOMENT_COLUMNS) for title in moments])


def _write(folder: RunFolder, record: Record, parts: list[str]) -> None:
    assets = importlib.resources.files("cdcgen_jax.reporting")
    source, target = (
        shorten(os.path.basename(spec)) or role
        for spec, role in ((record.config.source, "source"), (record.config.target, "target"))
    )
    page = string.Template((assets / "page.html").read_text("utf-8")).substitute(
        title=escape(f"{source} → {target}"),
        style=(assets / "page.css").read_text("utf-8"),
        body="\n".join(filter(None, parts)),
    )
    # File names may hold bytes that are not text.
    files.write_whole(folder.report_file, page.encode(errors="replace"))
