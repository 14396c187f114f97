"""Pieces of HTML. Arguments are plain text and are escaped here, except those named `body`."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from PIL import Image

from cdcgen_jax.reporting import grids
from cdcgen_jax.reporting.sheets import Sheet

JPEG_QUALITIES = (92, 80, 60)
KEPT_END = 3
CELL_WIDTH = 64
"""The most CSS pixels that a cell takes, unless it has more pixels itself."""


class Bar(NamedTuple):
    """A table cell with a share from 0 to 1, drawn against `full`."""

    share: float
    full: float = 1.0


def section(title: str, note: str, *body: str) -> str:
    return f"<section><h2>{escape(title)}</h2>{paragraph(note)}{''.join(body)}</section>"


def paragraph(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>' if text else ""


def box(style: str, *body: str) -> str:
    return f'<div class="{style}">{"".join(body)}</div>'


def folded(title: str, body: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{body}</details>"


def table(title: str, rows: Iterable[Sequence[str | Bar]], headings: Sequence[str] = ()) -> str:
    """Nothing if there are no rows. A row whose first cell starts with a space belongs to the one above."""
    lines = [
        ('<tr class="under">' if str(row[0]).startswith(" ") else "<tr>") + "".join(map(_cell, row)) + "</tr>"
        for row in rows
    ]
    head = "<tr>" + "".join(f"<th>{escape(text)}</th>" for text in headings) + "</tr>" if headings else ""
    caption = f"<caption>{escape(title)}</caption>" if title else ""
    return f"<table>{caption}{head}{''.join(lines)}</table>" if lines else ""


def _cell(value: str | Bar) -> str:
    if isinstance(value, str):
        return f"<td>{escape(value)}</td>"
    return f'<td class="bar" style="--w:{value.share / value.full:.0%}">{value.share:.1%}</td>'


def image(pixels: np.ndarray, description: str, most_bytes: int) -> str:
    """Exact pixels if they fit in `most_bytes`; otherwise a JPEG, halved in size until it does."""
    kind, content = "png", grids.png(pixels)
    picture: Image.Image = Image.open(io.BytesIO(content))
    qualities = iter(JPEG_QUALITIES)
    while len(content) > most_bytes and min(picture.size) > 1:
        quality, buffer = next(qualities, None), io.BytesIO()
        lossy = picture if quality else picture.reduce(2)
        lossy.save(buffer, "JPEG", quality=quality or JPEG_QUALITIES[-1], subsampling=0)
        kind, content, picture = "jpeg", buffer.getvalue(), lossy
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'


def sheet(content: Sheet, description: str, most_bytes: int) -> str:
    _, columns, height, width, _ = content.cells.shape
    groups = "".join(_group_label(*group) for group in content.groups)
    cuts = (f'<i style="flex:{span}"></i>' for _, span in content.groups if span > 1)
    style = "sheet" if max(height, width) <= CELL_WIDTH else "sheet reduced"
    widest = columns * max(CELL_WIDTH * width // max(height, width), width)
    return (
        f'<figure class="{style}" style="--w:{widest}px">{box("groups", groups)}'
        f"{box('rows', *map(_row_label, content.rows))}"
        f"{image(grids.tile(content.cells), description, most_bytes)}{box('cuts', *cuts)}</figure>"
    )


def _group_label(text: str, span: int) -> str:
    return f'<span title="{escape(text)}" style="flex:{span}"><span>{escape(text)}</span></span>'


def _row_label(text: str) -> str:
    """Where room is short the middle gives way, since long names often differ only at the end."""
    head, tail = escape(text[:-KEPT_END]), escape(text[-KEPT_END:])
    return f'<span title="{head}{tail}"><span>{head}</span>{tail}</span>'
