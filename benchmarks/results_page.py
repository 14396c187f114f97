"""The tables of docs/results.md. Each stands between a pair of comments; the prose around them is kept."""

import re
import statistics
from collections.abc import Callable

from cdcgen_jax.config import flatten

Groups = dict[str, dict[str, list[dict]]]
"""For each group and title, one `eval.json` a seed."""
Column = Callable[[list[dict]], str]


def number(key: str, scale: float = 100, digits: int = 1, over: str | None = None) -> Column:
    """The mean over the seeds, with the lowest and highest."""

    def cell(seeds: list[dict]) -> str:
        flats = [flat for flat in map(flatten, seeds) if key in flat]
        values = [scale * flat[key] / (flat[over] if over else 1) for flat in flats]
        if not values:
            return "–"
        mean, low, high = (f"{pick(values):.{digits}f}" for pick in (statistics.mean, min, max))
        return mean if low == high else f"{mean} ({low}–{high})"

    return cell


def gap_closed(seeds: list[dict]) -> str:
    [flat] = map(flatten, seeds)
    start, ceiling = flat["label_accuracy.source_only"], flat["trained_on.real_labels"]
    return (
        f"{(flat['label_accuracy.guide'] - start) / (ceiling - start):.0%}" if ceiling > start else "no gap"
    )


COLUMNS: dict[str, Column] = {
    "Seeds": lambda seeds: str(len(seeds)),
    "Conditional accuracy": number("conditional_accuracy"),
    "Synthetic-training accuracy": number("trained_on.synthetic"),
    "Same learner, source images": number("trained_on.source"),
    "Same learner, pseudo-labels": number("trained_on.pseudo_labels"),
    "Real labels (the target judge)": number("trained_on.real_labels"),
    "Label accuracy, guide": number("label_accuracy.guide"),
    "Augmented source only": number("label_accuracy.source_only"),
    "Label accuracy, latent": number("label_accuracy.latent"),
    "Class kept, to target": number("class_kept.source_to_target"),
    "Class kept, to source": number("class_kept.target_to_source"),
    "Source judge": number("judge_accuracy.source"),
    "Fréchet ratio": number("frechet.ratio", 1, 2),
    "Precision over real": number("precision.generated", 1, 2, over="precision.real"),
    "Recall over real": number("recall.generated", 1, 2, over="recall.real"),
    "Bits per dimension, target": number("bits_per_dim.target", 1, 2),
    "Cycle error, grey levels": number("cycle_error", 1, 3),
    "Encoder mismatch, before stage 2": number("health.encoder_mismatch.start", 1, 4),
    "Encoder mismatch, after": number("health.encoder_mismatch.end", 1, 4),
    "Skipped updates": number("skipped", 1, 0),
    "Gap closed": gap_closed,
    "Smallest class share": lambda seeds: (
        f"{min(min(s['health']['class_shares'].values()) for s in seeds):.1%}"
    ),
    "Verdict": lambda seeds: ", ".join(sorted({seed["health"]["verdict"] for seed in seeds})),
    "Lacking classes": lambda seeds: ", ".join(seeds[0]["health"]["lacking_classes"]) or "–",
    "Confidence": number("health.guide_confidence"),
    "Early confidence": number("health.early_confidence"),
    "Early agreement": number("health.early_agreement"),
    "Latent agreement": number("health.latent_agreement"),
    "Diversity": number("health.diversity", 1, 2),
}
EVERYTHING = list(COLUMNS)[: list(COLUMNS).index("Gap closed")]
HEALTH = list(COLUMNS)[list(COLUMNS).index("Verdict") :]
GENERATION = ["Conditional accuracy", "Synthetic-training accuracy"]
TRANSLATION = ["Class kept, to target", "Class kept, to source"]
LABELS = ["Label accuracy, guide", "Augmented source only", "Real labels (the target judge)", "Gap closed"]


def markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def cells(runs: dict[str, list[dict]], columns: list[str]) -> list[list[str]]:
    return [
        ["", *columns],
        *([title, *(COLUMNS[c](seeds) for c in columns)] for title, seeds in runs.items()),
    ]


def fill(page: str, groups: Groups) -> str:
    """`page` with its tables rewritten. A table with no finished run is left as it is."""
    main = groups.get("main", {}) | groups.get("quickstart", {})
    every_quickstart = [
        s for g in ("quickstart", "stability") for seeds in groups.get(g, {}).values() for s in seeds
    ]
    tables = {
        "main": [list(row) for row in zip(*cells(main, EVERYTHING), strict=True)] if main else [],
        "paper": cells(groups.get("paper", {}), [*GENERATION, *TRANSLATION, "Cycle error, grey levels"]),
        "stability": cells(
            {"Quickstart": every_quickstart} if every_quickstart else {},
            ["Seeds", "Skipped updates", "Verdict", "Confidence", "Smallest class share"],
        ),
        "pairs": cells(groups.get("pairs", {}), [*LABELS, *GENERATION]),
        "health": cells(groups.get("pairs", {}), HEALTH),
        "ablation": cells(
            groups.get("ablation", {}), [*GENERATION, *TRANSLATION, "Fréchet ratio", "Recall over real"]
        ),
    }
    for name, rows in tables.items():
        if len(rows) > 1:
            marked = re.compile(rf"(<!-- {name} -->).*?(<!-- end -->)", re.DOTALL)
            page = marked.sub(lambda match, rows=rows: f"{match[1]}\n{markdown(rows)}\n{match[2]}", page)
    return page
