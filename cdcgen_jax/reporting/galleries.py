"""The parts of the page that are pictures."""

from html import escape

import numpy as np

from cdcgen_jax.reporting import charts, markup
from cdcgen_jax.reporting.copying import Copying
from cdcgen_jax.reporting.evidence import COLUMNS, Evidence
from cdcgen_jax.reporting.sheets import Scatter, Sheet

SHEET_BYTES, SAMPLES_BYTES, DOUBT_BYTES = 170_000, 1_000_000, 8000
"""Nine sheets, the samples and the doubts come to 2.8 MB, or 3.7 MB in base64: the page stays under 5 MB."""
BLOCK_ROWS = 10


def overview(evidence: Evidence) -> str:
    note = (
        "A row a class. Real target images stand in the row of the model's label for them; a blank means that "
        "there are no more."
        if evidence.doubts
        else "A row a class. The real target images are not sorted by class."
    )
    sheet = markup.sheet(evidence.overview, "Generated images between real ones", SHEET_BYTES)
    return markup.box("", sheet, markup.paragraph(note))


def samples(evidence: Evidence, classes: int) -> str:
    shown = len(evidence.samples.rows)
    blocks = evidence.samples.blocks(min(BLOCK_ROWS, -(-shown // 2)))
    note = "Target images, a row for each requested class. Nothing is filtered or picked."
    if shown < classes:
        note += f" These are {shown} of the {classes:,} classes."
    sheets = (markup.sheet(block, "Conditional samples", SAMPLES_BYTES // len(blocks)) for block in blocks)
    return markup.section("Conditional samples", note, markup.box("pair", *sheets))


def _sheets(title: str, note: str, sheets: list[Sheet], *body: str) -> str:
    drawn = (markup.sheet(sheet, title, SHEET_BYTES) for sheet in sheets)
    return markup.section(title, note, markup.box("pair", *drawn, *body))


def translations(evidence: Evidence) -> str:
    note = (
        "Real images, their latents, and those decoded in the other domain. A column should keep its class."
    )
    return _sheets("Translation", note, evidence.translations)


def latent_space(evidence: Evidence, scatter: Scatter) -> str:
    labels = "the model's labels" if evidence.doubts else "grey, since nothing can label it yet"
    note = (
        f"t-SNE of real images' latents, coloured by class (for the target, {labels}). Where the domains "
        "are aligned, dots and crosses of one colour lie together. The grid shows two generated latents of "
        "each class, decoded in both domains."
    )
    both = markup.sheet(evidence.both_domains, "The same latents in both domains", SHEET_BYTES)
    return markup.section("The shared latent space", note, markup.box("pair", charts.scatter(scatter), both))


def interpolations(evidence: Evidence) -> str:
    note = "Straight lines between two generated latents, decoded in the target domain."
    return _sheets("Interpolation", note, evidence.interpolations)


def copying(found: Copying | None, training_count: int) -> str:
    if found is None:
        return ""
    closest = np.argsort(found.distances)[:COLUMNS]
    cells = np.stack([found.samples, found.nearest])
    sheets = [
        Sheet(cells[:, rows], ["Sample", "Nearest"], [(title, len(rows))])
        for title, rows in (("Random samples", np.arange(len(closest))), ("The closest pairs", closest))
    ]
    rows = [
        ("Distance ratio (1 is a new real image, 0 a copy)", f"{found.ratio:.2f}"),
        ("  samples' median distance, grey levels", f"{np.median(found.distances):.1f}"),
        ("  real images' to the nearest other one", f"{np.median(found.real_distances):.1f}"),
        ("Near-copies among samples", f"{found.near_copies(found.distances):.1%}"),
        ("  among real images", f"{found.near_copies(found.real_distances):.1%}"),
    ]
    among = "all" if found.searched == training_count else f"{found.searched:,} of the"
    note = (
        f"{len(found.samples)} samples, each against its nearest in pixels among {among} {training_count:,} "
        "target training images. A near-copy is within a third of the real images' median distance."
    )
    return _sheets("Copying", note, sheets, markup.table("", rows))


def doubts(evidence: Evidence) -> str:
    cards = [
        f"<figure>{markup.image(doubt.image, doubt.name, DOUBT_BYTES)}<figcaption><b>{escape(doubt.guess)}</b> "
        f"· {doubt.confidence:.0%}<br>{escape(doubt.name)}</figcaption></figure>"
        for doubt in evidence.doubts
    ]
    note = f"Of {evidence.examined:,} target images, those whose label the model is least sure of."
    return markup.section("Least confident images", note, markup.box("cards", *cards)) if cards else ""


def history(sheet: Sheet | None) -> str:
    note = "Samples from the same noise, by stage and step."
    return _sheets("Samples during training", note, [sheet]) if sheet else ""
