"""Label files in, and CSV cells that no spreadsheet runs as formulas out."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TextIO

from cdcgen_jax.data import limits
from cdcgen_jax.data.decode import is_image_name
from cdcgen_jax.errors import UserError

# In order of preference, as letters only.
_FILE_HEADERS = (
    *("filepath", "imagepath", "path", "file", "filename", "imagefile", "imagename"),
    *("image", "img", "imageid", "id", "name"),
)
_LABEL_HEADERS = ("label", "labels", "classname", "class", "category", "target")
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 30
_NEEDS_GUARD = re.compile(r"'*([=+\-@\s＝＋－＠]|[0-9]+\.0+$)")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+(\.0+)?)?")


class LabelRow(NamedTuple):
    number: int
    file: str
    label: str
    split: str


class _Columns(NamedTuple):
    """Where the data begins and which cells matter. `header` is empty if the file has none."""

    first_row: int
    file: int
    label: int
    split: int | None
    header: list[str]


def write_rows(file: TextIO, rows: Iterable[Sequence[str | float]]) -> None:
    """Writes CSV. Text that could begin a formula, or lose a final .0, gets an apostrophe first."""
    csv.writer(file).writerows(
        [f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.match(cell) else cell for cell in row]
        for row in rows
    )


def _cell(row: Sequence[str], column: int | None) -> str:
    return row[column].strip() if column is not None and column < len(row) else ""


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text, 1) else text


def _header(index: int, row: list[str]) -> _Columns | None:
    words = [re.sub(r"[\s_-]", "", cell.casefold()) for cell in row]
    file, label, split = (
        next((words.index(word) for word in choices if word in words), None)
        for choices in (_FILE_HEADERS, _LABEL_HEADERS, ("split",))
    )
    return None if file is None or label is None else _Columns(index + 1, file, label, split, row)


def _bare_pair(index: int, row: list[str]) -> _Columns | None:
    """Without a known header, two cells of which one names an image can mean only one thing."""
    filled = [column for column, cell in enumerate(row) if cell.strip()]
    files = [column for column in filled if is_image_name(row[column].strip())]
    if len(filled) != 2 or len(files) != 1:
        return None
    return _Columns(index, files[0], sum(filled) - files[0], None, [])


def _find_columns(readings: list[list[list[str]]], name: str) -> tuple[int, _Columns]:
    """Picks, among ways of reading the file's top, the first with a header, or else with a bare pair."""
    for recognise in (_header, _bare_pair):
        for choice, rows in enumerate(readings):
            for index, row in enumerate(rows):
                if columns := recognise(index, row):
                    return choice, columns
    raise UserError(f"{name}: cannot tell which columns to read. Give it the header row: file,label")


def _csv_readings(data: bytes, name: str) -> list[Iterator[list[str]]]:
    """The rows under each separator."""
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError as error:
        raise UserError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8", or as labels.xlsx.') from error
    return [csv.reader(lines, delimiter=separator, skipinitialspace=True) for separator in _SEPARATORS]


def _sheet_readings(data: bytes, name: str) -> list[Iterator[list[str]]]:
    """The rows of each sheet."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_unpacked_size(archive, limits.MAX_FILE_BYTES, name, "Save it as labels.csv.")
        sheets = []
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
            if sheet.sheet_state == "visible":
                sheets.append(iter(rows))
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on the errors of its zip and XML readers.
        raise UserError(f"{name} cannot be read as a workbook ({error}). Save it as labels.csv.") from error
    return list(sheets)


def _label_rows(rows: Iterable[list[str]], columns: _Columns, name: str) -> Iterator[LabelRow]:
    width = len(columns.header) or max(columns.file, columns.label) + 1
    for number, row in enumerate(rows, start=1):
        file, label = _cell(row, columns.file), _cell(row, columns.label)
        is_comment = file.startswith("#") and not is_image_name(file)
        if number <= columns.first_row or row == columns.header or is_comment or not (file or label):
            continue
        if any(cell.strip() for cell in row[width:]):
            raise UserError(
                f"{name}, row {number}: {row} has more than {width} cells. "
                "Put double quotes around a name that contains the separator."
            )
        yield LabelRow(number, _unguarded(file), label, _cell(row, columns.split))


def read_labels(data: bytes, name: str) -> list[LabelRow]:
    """The rows of a .csv, .tsv or .xlsx label file, below any title and header."""
    readings = (_sheet_readings if name.lower().endswith(".xlsx") else _csv_readings)(data, name)
    try:
        tops = [list(islice(rows, _HEADER_SEARCH_ROWS)) for rows in readings]
        choice, columns = _find_columns(tops, name)
        rows = list(_label_rows(chain(tops[choice], readings[choice]), columns, name))
    except csv.Error as error:
        raise UserError(f"{name} cannot be read as CSV ({error}). Look for an unclosed quote.") from error
    if not rows:
        raise UserError(f"{name} has a header but no rows. Fill it in, or remove it.")
    # pandas writes 3 as 3.0 beside an empty cell.
    if all(_WHOLE_NUMBER.fullmatch(row.label) for row in rows):
        return [row._replace(label=row.label.partition(".")[0]) for row in rows]
    return [row._replace(label=_unguarded(row.label)) for row in rows]
