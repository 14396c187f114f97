"""Training curves and the latent scatter as inline SVG."""

from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

from cdcgen_jax.reporting import markup
from cdcgen_jax.reporting.sheets import COLOURS, GREY, Scatter, colour

CURVES = {
    "guide": {
        "Guide: loss": {"loss": "source labels", "self_loss": "pseudo-labels"},
        "Guide: confidence": {"confidence": "on the target"},
    },
    "align": {
        "Flows: MLE, nats a dimension": {"mle_s": "F_s", "mle_t": "F_t"},
        "Flows: semantic loss": {"semantic_s": "into the source", "semantic_t": "into the target"},
        "Image critics: ADV": {"adv_s": "C_s", "adv_t": "C_t"},
        "Image critics: accuracy": {"accuracy_s": "C_s", "accuracy_t": "C_t"},
        "C_DAL: DAL": {"dal_s": "source", "dal_t": "target"},
        "C_DAL: accuracy": {"accuracy_dal_s": "source", "accuracy_dal_t": "target"},
    },
    "condition": {
        "Encoder: loss": {"L_E": "L_E", "semantic": "semantic"},
        "Critic-classifier: loss": {"L_Cr": "L_Cr", "L_Cl": "L_Cl"},
        "Critic: accuracy": {"accuracy_critic": "C"},
    },
}
"""Stage, then chart, then the logged measure and its legend."""
LEFT, RIGHT, TOP, BOTTOM = 46, 294, 8, 128
MOST_POINTS = 400


def curves(log_rows: list[dict[str, Any]]) -> list[str]:
    """A chart for each group of measures that has been logged."""
    charts = []
    for stage, titles in CURVES.items():
        rows = [row for row in log_rows if row["stage"] == stage]
        for title, legends in titles.items():
            series = {
                legend: np.array(points[:: -(-len(points) // MOST_POINTS)])
                for key, legend in legends.items()
                if (points := [(row["step"], row[key]) for row in rows if row.get(key) is not None])
            }
            if series:
                charts.append(_line_chart(title, series))
    return charts


def _line_chart(title: str, series: dict[str, np.ndarray]) -> str:
    everything = np.concatenate(list(series.values()))
    low, high = everything.min(0), everything.max(0)
    if low[1] == high[1]:
        low[1], high[1] = low[1] - 0.5, high[1] + 0.5
    parts = [
        f'<path class="rule" d="M{LEFT} {y:g}H{RIGHT}"/>{_text(LEFT - 5, y + 4, "end", f"{round(value, 3):.3g}")}'
        for y, value in zip(np.linspace(BOTTOM, TOP, 3), np.linspace(low[1], high[1], 3), strict=True)
    ]
    parts += [_text(LEFT, 145, "start", f"step {low[0]:,.0f}"), _text(RIGHT, 145, "end", f"{high[0]:,.0f}")]
    for points, stroke in zip(series.values(), COLOURS, strict=False):
        places = (points - low) / np.maximum(high - low, 1e-12) * (RIGHT - LEFT, TOP - BOTTOM) + (
            LEFT,
            BOTTOM,
        )
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        parts.append(f'<polyline stroke="{stroke}" points="{path}"/>')
        parts.append(f'<circle fill="{stroke}" cx="{places[-1, 0]:.1f}" cy="{places[-1, 1]:.1f}" r="2.5"/>')
    legend = _legend(("●", name, fill) for name, fill in zip(series, COLOURS, strict=False))
    drawing = _svg(title, 300, 150, parts)
    return f'<figure class="chart"><figcaption>{escape(title)}</figcaption>{drawing}{legend}</figure>'


def scatter(content: Scatter) -> str:
    """Source images are dots and target images are crosses."""
    marks = [
        f'<path stroke="{colour(index)}" d="M{x - 3.5:.1f} {y - 3.5:.1f}l7 7m0 -7l-7 7"/>'
        if is_target
        else f'<circle fill="{colour(index)}" cx="{x:.1f}" cy="{y:.1f}" r="4"/>'
        for (x, y), index, is_target in zip(
            content.places * (456, 376) + 12, content.classes, content.is_target, strict=True
        )
    ]
    classes = _legend(("■", name, colour(index)) for index, name in enumerate(content.names))
    domains = _legend([("●", "source", GREY), ("×", "target", GREY)])
    return (
        f'<figure class="scatter">{_svg("t-SNE of the latents", 480, 400, marks)}{domains}{classes}</figure>'
    )


def _svg(title: str, width: int, height: int, parts: list[str]) -> str:
    return (
        f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {width} {height}">{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{text}</text>'


def _legend(entries: Iterable[tuple[str, str, str]]) -> str:
    keys = (f'<span><b style="color:{fill}">{mark}</b> {escape(name)}</span>' for mark, name, fill in entries)
    return markup.box("legend", *keys)
