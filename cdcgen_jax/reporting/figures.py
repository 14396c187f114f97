"""The paper's three figures as PNG files."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cdcgen_jax.reporting import grids
from cdcgen_jax.reporting.sheets import GREY, Scatter, Sheet, colour

MARGIN, FONT_SIZE, INK = 16, 16, "#1c2330"
PLOT = (900, 750)
SMOOTHING = 2
"""The scatter is drawn this much larger and then reduced."""


def sheets_png(sheets: list[Sheet], across: int) -> bytes:
    """The sheets with their titles, `across` of them side by side."""
    font, zoom = (
        ImageFont.load_default(FONT_SIZE),
        max(grids.CELL_PIXELS // max(sheets[0].cells.shape[2:4]), 1),
    )
    pictures = [Image.open(io.BytesIO(grids.png(grids.tile(sheet.cells), zoom))) for sheet in sheets]
    titles = [[_drawable(title) for title in sheet.rows] for sheet in sheets]
    left = MARGIN + 8 + int(max(font.getlength(title) for rows in titles for title in rows))
    top = MARGIN + (FONT_SIZE + 8 if sheets[0].groups else 0)
    width, height = np.max([picture.size for picture in pictures], 0) + (left, top)
    size = min(across, len(sheets)) * width + MARGIN, -(-len(sheets) // across) * height + MARGIN
    canvas = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(canvas)
    for index, (sheet, picture) in enumerate(zip(sheets, pictures, strict=True)):
        x, y = index % across * width + left, index // across * height + top
        canvas.paste(picture, (x, y))
        for row, title in enumerate(titles[index]):
            draw.text((x - 8, y + (row + 0.5) * picture.height / len(sheet.rows)), title, INK, font, "rm")
        for title, span in sheet.groups:
            draw.text((x, y - 6), _drawable(title), INK, font, "ld")
            x += span * picture.width // sheet.cells.shape[1]
    return _png(canvas)


def scatter_png(content: Scatter) -> bytes:
    font, line = ImageFont.load_default(FONT_SIZE * SMOOTHING), 28 * SMOOTHING
    plot, margin = np.array(PLOT) * SMOOTHING, MARGIN * SMOOTHING
    legend = [("source", GREY, False), ("target", GREY, True)]
    legend += [(_drawable(name), colour(index), False) for index, name in enumerate(content.names)]
    legend_width = line + int(max(font.getlength(name) for name, _, _ in legend))
    canvas = Image.new("RGB", (plot[0] + legend_width + 4 * margin, plot[1] + 2 * margin), "white")
    draw = ImageDraw.Draw(canvas)

    def mark(x: float, y: float, fill: str, cross: bool) -> None:
        radius = 6 * SMOOTHING
        left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
        if cross:
            draw.line((left, top, right, bottom), fill, 5)
            draw.line((left, bottom, right, top), fill, 5)
        else:
            draw.ellipse((left, top, right, bottom), fill)

    places = content.places * plot + margin
    for (x, y), index, is_target in zip(places, content.classes, content.is_target, strict=True):
        mark(x, y, colour(index), is_target)
    for row, (name, fill, cross) in enumerate(legend, 1):
        mark(plot[0] + 3 * margin, row * line, fill, cross)
        draw.text((plot[0] + 4 * margin, row * line), name, INK, font, "lm")
    return _png(canvas.reduce(SMOOTHING))


def _drawable(text: str) -> str:
    """Pillow's own font has little beyond ASCII, so other characters are spelled as escapes."""
    return text.encode("unicode_escape").decode()


def _png(canvas: Image.Image) -> bytes:
    return grids.png(np.asarray(canvas))
