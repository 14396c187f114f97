"""The parts of the page that are words and numbers."""

from html import escape
from typing import Any

import numpy as np

from cdcgen_jax import config as configs
from cdcgen_jax.evaluation import summary
from cdcgen_jax.reporting import markup
from cdcgen_jax.reporting.markup import Bar
from cdcgen_jax.reporting.sheets import shorten
from cdcgen_jax.run.record import Record

HEADLINES = ("conditional_accuracy", "trained_on.", "label_accuracy.guide", "label_accuracy.source_only")
HEADLINES_OF_HEALTH = ("guide_confidence", "early_", "latent_agreement", "sample_agreement", "diversity")
OPEN_ROWS, CONFUSIONS, VERDICT_LENGTH = 12, 12, 1200


def notice(kind: str, text: str) -> str:
    return f'<p class="notice {escape(kind)}">{escape(shorten(text, VERDICT_LENGTH))}</p>'


def headlines(results: dict[str, Any]) -> str:
    """The main figures above their baselines or, without target labels, the main health measures."""
    if "conditional_accuracy" in results:
        names = {key: name for key, name in summary.FIGURES.items() if key.startswith(HEADLINES)}
        rows = summary.rows(results, names)
        rows.insert(1, ("  the judge's own, on real images", f"{results['judge_accuracy']['target']:.1%}"))
        weakest, accuracy = min(results["class_accuracy"].items(), key=lambda item: item[1])
        rows.insert(1, (f"  of the weakest class, {shorten(weakest)}", f"{accuracy:.1%}"))
        title = "Results at {}×{}×{}".format(*results["resolution"])
        unseen = results["test_images_unseen"]["target"]
        note = (
            "Conditional accuracy is the share of samples that an independent judge puts in the requested "
            "class. Synthetic-training accuracy is that of a classifier trained only on samples, tested on "
            f"{results['test_images']['target']:,} real target images "
            + ("that the model never saw." if unseen else "that the model also trained on, without labels.")
        )
    else:
        names = {key: name for key, name in summary.HEALTH.items() if key.startswith(HEADLINES_OF_HEALTH)}
        rows, title = summary.rows(results.get("health", {}), names), "Health, without target labels"
        note = "These compare the model's parts with each other. They can expose a failure, but are not accuracies."
    return markup.box("headlines", markup.table(title, rows), markup.paragraph(note)) if rows else ""


def all_measures(results: dict[str, Any]) -> str:
    measured = markup.table("Evaluation", summary.rows(results, summary.FIGURES))
    health = markup.table(
        "Health, without target labels", summary.rows(results.get("health", {}), summary.HEALTH)
    )
    return (
        markup.section("Every measure", "", markup.box("pair", measured, health))
        if measured or health
        else ""
    )


def classes(results: dict[str, Any]) -> str:
    """Each class's share of the target and, with target labels, its accuracy and confusions."""
    if "health" not in results:
        return ""
    shares, accuracy = results["health"]["class_shares"], results.get("class_accuracy", {})
    names, largest = list(shares), max(shares.values())
    note = "The target's shares are by the model's own labels."
    if accuracy:
        note += " Accuracy is the share of a class's samples that the judge puts in it."
    if len(names) > OPEN_ROWS:
        names.sort(key=lambda name: accuracy.get(name, 2) if accuracy else shares[name])
        note += f" The {'least accurate' if accuracy else 'rarest'} classes come first."
    headings = ["Class", "Share of target", "Accuracy"][: 3 if accuracy else 2]
    rows: list[list[str | Bar]] = [
        [
            shorten(name),
            Bar(shares[name], largest),
            Bar(accuracy[name]) if name in accuracy else "not in target",
        ]
        for name in names
    ]
    rows = [row[: len(headings)] for row in rows]
    listing = markup.table("Each class", rows[:OPEN_ROWS], headings)
    if rest := rows[OPEN_ROWS:]:
        listing += markup.folded(f"The other {len(rest):,}", markup.table("", rest, headings))
    confused: list[list[str | Bar]] = [
        [shorten(pair["requested"]), shorten(pair["judged"]), Bar(pair["share"])]
        for pair in results.get("confusions", [])[:CONFUSIONS]
    ]
    confusions = markup.table("Commonest confusions", confused, ["Requested", "Judged", "Share"])
    return markup.section("Classes", note, markup.box("pair lists", markup.box("", listing), confusions))


def run_facts(record: Record, log_rows: list[dict[str, Any]], results: dict[str, Any]) -> str:
    data = [
        (role.title(), f"{domain.count:,} images of {'×'.join(map(str, domain.native_shape))}")
        for role, domain in record.domains.items()
    ]
    data += [("Classes", f"{len(record.class_names):,}"), ("Model", "×".join(map(str, record.config.shape)))]
    if record.init_from:
        data.append(("Started from", record.init_from))
    times = timings(record, log_rows)
    if "seconds" in results:
        times.append(("evaluation", "", "", _duration(results["seconds"])))
    settings = [(key, str(value)) for key, value in configs.as_flat(record.config).items()]
    left = markup.table("Data", data) + markup.table("Time", times, ["Stage", "Steps", "A second", "About"])
    return markup.section(
        "The run",
        "A stage's time is its steps over its median speed, so it leaves out compiling and checkpoints.",
        markup.box(
            "pair", markup.box("", left), markup.table("Versions and hardware", record.environment.items())
        ),
        markup.folded("Every setting", markup.table("", settings)),
    )


def timings(record: Record, log_rows: list[dict[str, Any]]) -> list[tuple[str, str, str, str]]:
    rows, offset = [], 0
    for stage, steps in record.config.stage_steps.items():
        if logged := [row for row in log_rows if row["stage"] == stage]:
            done, speed = logged[-1]["step"] - offset, np.median([row["steps_per_second"] for row in logged])
            rows.append((stage, f"{done:,}", f"{speed:,.1f}", _duration(done / speed)))
        offset += steps
    return rows


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
