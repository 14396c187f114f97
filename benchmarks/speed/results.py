"""Rows of figures, as JSON that runs add to and as Markdown."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]
IDENTITY = ("part", "hardware", "work", "shape", "size", "settings")
LABELS = {"work": "Work", "shape": "Shape", "size": "Batch or count"}


def row(work: str, shape: tuple[int, ...], size: int | None, figures: dict[str, float]) -> Row:
    """The names of `figures` are their columns' headings."""
    return {
        "work": work,
        "shape": "×".join(map(str, shape)),
        "size": size,
        "figures": {name: float(value) for name, value in figures.items()},
    }


def read(path: Path | None) -> list[Row]:
    return json.loads(path.read_text(encoding="utf-8")) if path and path.exists() else []


def write(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def merged(rows: list[Row]) -> list[Row]:
    """A later measurement of the same thing takes the place of an earlier one."""
    return list({tuple(each[key] for key in IDENTITY): each for each in rows}.values())


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.3g}"


def markdown(rows: list[Row]) -> str:
    """A table for each part, machine and choice of settings."""
    tables: dict[str, list[Row]] = {}
    for each in rows:
        title = ", ".join(filter(None, [each["part"], each["hardware"], each["settings"]]))
        tables.setdefault(title, []).append(each)
    lines = []
    for title, members in tables.items():
        columns = list(dict.fromkeys(name for each in members for name in each["figures"]))
        cells = [[*LABELS.values(), *columns], ["---", "---", *["---:"] * (1 + len(columns))]]
        cells += [[*map(each.get, LABELS), *map(each["figures"].get, columns)] for each in members]
        lines += [f"### {title}", "", *(f"| {' | '.join(map(_cell, line))} |" for line in cells), ""]
    return "\n".join(lines)
