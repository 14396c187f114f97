"""Runs the model for the report. Every host must do so alike, because `Bulk` calls are collective."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cdcgen_jax.data.values import Split
from cdcgen_jax.evaluation import health
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.inference.functional import OTHER
from cdcgen_jax.reporting.sheets import COLOURS, UNKNOWN, Sheet, shorten

FEATURED = len(COLOURS)
"""How many classes most figures show."""
COLUMNS, MOST_ROWS, SHEET_VALUES = 10, 100, 2**22
PATHS, POINTS, COPY_CHECKS, DOUBTS = 5, 200, 200, 24
BLANK = 224
GREY_PER_SIGMA = 48


class Doubt(NamedTuple):
    image: np.ndarray
    name: str
    guess: str
    confidence: float


class Evidence(NamedTuple):
    overview: Sheet
    samples: Sheet
    translations: list[Sheet]
    both_domains: Sheet
    interpolations: list[Sheet]
    doubts: list[Doubt]
    examined: int
    """How many target images the doubts were sought among."""
    latents: dict[str, np.ndarray]
    latent_classes: dict[str, np.ndarray]
    """Indices into `featured`, or UNKNOWN."""
    featured: list[str]
    real: np.ndarray
    look_alikes: np.ndarray
    """A sample for each of `real`, of its class."""


class Pool(NamedTuple):
    """Some rows of a domain's images in random order, with their classes."""

    images: np.ndarray
    rows: np.ndarray
    labels: np.ndarray

    def of_class(self, label: int, count: int) -> np.ndarray:
        """`count` images, blank where the class has too few. Images of no known class are dealt out."""
        unknown = self.labels[0] == UNKNOWN
        rows = (np.roll(self.rows, -label * count) if unknown else self.rows[self.labels == label])[:count]
        cells = np.full((count, *self.images.shape[1:]), BLANK, np.uint8)
        cells[: len(rows)] = self.images[rows]
        return cells

    def mixed(self, classes: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """At most `most` images, taken from `classes` in turn, and each one's index in those."""
        members = [np.flatnonzero(self.labels == label) for label in (*classes, UNKNOWN)]
        turns = np.concatenate([np.arange(len(rows)) for rows in members])
        indices = np.repeat([*range(len(classes)), UNKNOWN], [len(rows) for rows in members])
        order = np.argsort(turns, kind="stable")[:most]
        return self.images[self.rows[np.concatenate(members)[order]]], indices[order]


def gather(bulk: Bulk, class_names: Sequence[str], source: Split, target: Split) -> Evidence:
    """The target's classes are those that the model gives it. Its true labels are not read."""
    assert source.labels is not None
    rng, names = np.random.default_rng(0), [shorten(name) for name in class_names]
    source_rows = rng.permutation(len(source.images))
    rows = rng.permutation(len(target.images))[: health.IMAGES]
    labels, doubts = np.full(len(rows), UNKNOWN), []
    if can_label(bulk):
        labels, confidence = bulk.predict(target.images[rows], "target")
        for index in np.argsort(confidence)[:DOUBTS]:
            row = int(rows[index])
            name = shorten(target.names[row]) if target.names else f"image {row}"
            doubts.append(Doubt(target.images[row], name, names[labels[index]], float(confidence[index])))
    pools = {
        "source": Pool(source.images, source_rows, source.labels[source_rows]),
        "target": Pool(target.images, rows, labels),
    }

    # Classes that the target seems to have come first; within those, chance decides.
    order = rng.permutation(len(names))
    order = order[np.argsort(~np.isin(order, labels), kind="stable")]
    shown = np.sort(order[: np.clip(SHEET_VALUES // (COLUMNS * source.images[0].size), FEATURED, MOST_ROWS)])
    classes = np.sort(order[:FEATURED])
    featured = [names[label] for label in classes]

    samples = _in_rows(bulk.sample(shown.repeat(COLUMNS), "target", 0), len(shown))
    real = {d: np.stack([pool.of_class(label, 3) for label in classes]) for d, pool in pools.items()}
    overview = np.concatenate([real["source"], samples[np.isin(shown, classes), :6], real["target"]], 1)
    mixed = {domain: pool.mixed(classes, POINTS) for domain, pool in pools.items()}
    latents = {domain: bulk.encode(images, domain) for domain, (images, _) in mixed.items()}
    ends = _in_rows(bulk.sample_latents(classes.repeat(2), 1), len(classes))
    both = np.stack([bulk.decode_bytes(ends[:, draw], d) for draw in range(2) for d in pools])
    like = np.where(labels == UNKNOWN, np.arange(len(labels)) % len(names), labels)[:COPY_CHECKS]
    return Evidence(
        overview=Sheet(overview, featured, [("Real source", 3), ("Generated target", 6), ("Real target", 3)]),
        samples=Sheet(samples, [names[label] for label in shown]),
        translations=[_triples(bulk, mixed[d][0][:COLUMNS], latents[d][:COLUMNS], d) for d in pools],
        both_domains=Sheet(both, ["Source", "Target"] * 2, [(name, 1) for name in featured]),
        interpolations=_interpolations(bulk, ends, featured),
        doubts=doubts,
        examined=len(rows),
        latents=latents,
        latent_classes={domain: indices for domain, (_, indices) in mixed.items()},
        featured=featured,
        real=target.images[rows[:COPY_CHECKS]],
        look_alikes=bulk.sample(like, "target", 2),
    )


def can_label(bulk: Bulk) -> bool:
    """Without a guide, nothing can label the target until stage 2 begins."""
    return bulk.networks.guide is not None or "C_q" in bulk.weights


def _in_rows(images: np.ndarray, rows: int) -> np.ndarray:
    return images.reshape(rows, -1, *images.shape[1:])


def _triples(bulk: Bulk, images: np.ndarray, latents: np.ndarray, domain: str) -> Sheet:
    as_pixels = np.nan_to_num(128 + GREY_PER_SIGMA * latents).clip(0, 255).astype(np.uint8)
    cells = np.stack([images, as_pixels, bulk.decode_bytes(latents, OTHER[domain])])
    title = f"{domain.title()} to {OTHER[domain]}"
    return Sheet(cells, ["Original", "Latent", "Translated"], [(title, len(images))])


def _interpolations(bulk: Bulk, ends: np.ndarray, names: list[str]) -> list[Sheet]:
    """Straight lines in the latent space. `ends` has two latents of each class."""
    first = np.arange(min(PATHS, len(names)))
    second = (first + len(names) // 2) % len(names)
    kinds = {
        "Within a class": (first, [names[a] for a in first]),
        "Between classes": (second, [f"{names[a]} → {names[b]}" for a, b in zip(first, second, strict=True)]),
    }
    shares, sheets = np.linspace(0, 1, COLUMNS, dtype=np.float32).reshape(-1, 1, 1, 1), []
    for title, (goals, rows) in kinds.items():
        paths = (1 - shares) * ends[first, :1] + shares * ends[goals, 1:]
        cells = _in_rows(bulk.decode_bytes(np.concatenate(paths), "target"), len(first))
        sheets.append(Sheet(cells, rows, [(title, COLUMNS)]))
    return sheets
