"""The one reader of users' tables, as spreadsheets save them in any locale: rows with typed accessors."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

from monai_fbw.biometry.gestational_age import parse_date, parse_ga
from monai_fbw.biometry.issues import Issue, get_issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.io.paths import resolve_listed_path
from monai_fbw.io.spacing import parse_spacing
from monai_fbw.io.table_files import read_table_file

BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})  # noqa: RUF001
TOTALS = ("total", "totals", "sum", "mean", "average")
#: Other names for a column, used only when the table lacks the column itself.
SYNONYMS = {
    "file": ("filename", "filepath", "files", "path", "image"),
    "patient": ("patientid",),
    "exam": ("examid",),
    "date": ("scandate", "examdate", "studydate"),
    "ga": ("gestationalage",),
    "edd": ("duedate",),
    "mmperpx": ("mmperpixel", "mmpx", "mmpixel", "pixelsizemm"),
}
DATE_COLUMNS = ("date", "lmp", "edd")
_YEAR_LAST_DATE = re.compile(r"(?P<first>\d\d?)(?P<separator>[./-]) ?(?P<second>\d\d?)\2 ?(?P<year>\d{4})\b")


@dataclass(frozen=True)
class TableFormat:
    """What a table's rows share.

    Attributes:
        columns: The name of each column as written, by `normalize_column_name`.
        decimal_marks: The decimal separators of the table's unambiguous numbers.
        is_day_first: For each date separator, the order in which all the unambiguous dates with it are written.
    """

    columns: Mapping[str, str]
    decimal_marks: frozenset[str]
    is_day_first: Mapping[str, bool]


@dataclass(frozen=True)
class Row:
    """A line of a table. Each accessor returns None for a blank cell or an absent column, or raises InputError."""

    table: Path
    line: int
    #: Each column's cells by `normalize_column_name`; more than one if the name is repeated.
    cells: Mapping[str, Sequence[str]]
    format: TableFormat
    #: Why no cell of this line can be trusted.
    problem: Issue | None = None

    def make_error(self, column: str, cause: str) -> InputError:
        """Return an error that names the table, this line, `column` and `cause`, which may be an Issue."""
        return InputError(Issue("invalid_cell", file=self.table.name, line=self.line, column=column, reason=cause))

    def get_text(self, column: str) -> str | None:
        """Return the cell with single spaces and composed accents, so that labels which look equal are equal."""
        cell = self._get_cell(column)
        return cell and " ".join(unicodedata.normalize("NFC", cell).split())

    def resolve_path(self, column: str = "file") -> Path | None:
        """Return the cell as a path relative to the table."""
        cell = self._get_cell(column)
        return resolve_listed_path(self.table.parent, cell) if cell else None

    def parse_number(self, column: str) -> float | None:
        """Return a finite number, written with a decimal point or comma, and optionally with `mm`."""
        return self._parse_cell(column, self._parse_number_text)

    def parse_ga_days(self, column: str = "ga") -> int | None:
        """Return a gestational age in days."""
        return self._parse_cell(column, parse_ga)

    def parse_date(self, column: str) -> date | None:
        """Return a date. An ambiguous one takes the order of day and month from the table's other dates."""
        return self._parse_cell(column, self._parse_date_text)

    def parse_mm_per_px(self, column: str = "mm_per_px") -> tuple[float, float] | None:
        """Return a pixel spacing as (x, y), from one number or from two, as in `0.28x0.22`."""
        return self._parse_cell(column, lambda text: parse_spacing(text, self._parse_number_text))

    def _get_cell(self, column: str) -> str | None:
        if self.problem:
            raise InputError(Issue("invalid_row", file=self.table.name, line=self.line, reason=self.problem))
        values = {
            value for value in self.cells.get(normalize_column_name(column), ()) if value.casefold() not in BLANKS
        }
        if len(values) > 1:
            raise self.make_error(column, Issue("duplicate_columns"))
        return values.pop() if values else None

    def _parse_cell[T](self, column: str, parse: Callable[[str], T]) -> T | None:
        text = self.get_text(column)
        try:
            return None if text is None else parse(unicodedata.normalize("NFKC", text))
        except UsageError as error:
            raise self.make_error(column, get_issue(error)) from None

    def _parse_number_text(self, text: str) -> float:
        digits = re.sub(r"\s*mm$|^'", "", text.replace("\u2212", "-"))
        if grouped := re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?", digits):
            separator = grouped[1]
            if grouped[2] or separator not in ".,":
                digits = digits.replace(separator, "")
            elif self.format.decimal_marks - {separator}:
                raise UsageError(Issue("ambiguous_number", value=text))
        is_number = re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", digits)
        if not is_number or not math.isfinite(value := float(digits.replace(",", "."))):
            raise UsageError(Issue("not_a_number", value=text))
        return value

    def _parse_date_text(self, text: str) -> date:
        match = _YEAR_LAST_DATE.match(text)
        if match and max(int(match["first"]), int(match["second"])) <= 12:
            is_day_first = self.format.is_day_first.get(match["separator"])
            if is_day_first is not None:
                day, month = match.group("first", "second") if is_day_first else match.group("second", "first")
                text = f"{match['year']}-{month}-{day}"
        return parse_date(text)


def read_table(path: str | Path, required: Sequence[str] = ("file",)) -> list[Row]:
    """Read the rows under the first line that names all the `required` columns, in any letter case or punctuation.

    Args:
        path: A CSV file with any usual delimiter, or an .xlsx workbook.
        required: Column names.

    Returns:
        The rows with data. Empty lines, comments, units, totals and repeated headers are skipped.

    Raises:
        InputError: The file cannot be read, or has no such header.
    """
    path, required_keys = Path(path), set(map(normalize_column_name, required))
    table = read_table_file(path, lambda cells: required_keys.issubset(_get_column_keys(cells)))
    if table is None:
        raise InputError(Issue("header_not_found", file=path.name, columns=tuple(required)))
    keys = _get_column_keys(table.header)
    records = [(line, [cell.strip().strip("\ufeff\u200b\0") for cell in cells]) for line, cells in table.records]
    records = [(line, cells) for line, cells in records if _has_data(keys, table.header, cells)]
    date_cells = (cell for _, cells in records for key, cell in zip(keys, cells, strict=False) if key in DATE_COLUMNS)
    table_format = TableFormat(
        {key: name.strip() for key, name in zip(keys, table.header, strict=True) if key},
        _find_decimal_marks(cell for _, cells in records for cell in cells),
        _find_date_orders(date_cells),
    )
    rows = []
    for line, cells in records:
        cells_by_key: dict[str, list[str]] = {}
        for key, cell in zip(keys, cells, strict=False):
            cells_by_key.setdefault(key, []).append(cell)
        has_excess_cells = table.delimiter and any(cells[len(keys) :])
        problem = Issue("too_many_cells", delimiter=table.delimiter) if has_excess_cells else None
        rows.append(Row(path, line, cells_by_key, table_format, problem))
    return rows


@lru_cache(maxsize=256)
def normalize_column_name(name: str) -> str:
    """Return a column's key: its name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _get_column_keys(names: Sequence[str]) -> list[str]:
    keys = [normalize_column_name(name) for name in names]
    for key, synonyms in SYNONYMS.items():
        if key not in keys and (matches := [name for name in synonyms if name in keys]):
            keys[keys.index(matches[0])] = key
    return keys


def _has_data(keys: list[str], header: list[str], cells: list[str]) -> bool:
    if not any(cells) or cells[0].startswith(("# ", "```")):
        return False
    if normalize_column_name(cells[0]) == normalize_column_name(header[0]) and _get_column_keys(cells) == keys:
        return False
    file = dict(zip(keys, cells, strict=False)).get("file", "")
    is_units = not file and not re.search(r"\d", "".join(cells))
    return not is_units and normalize_column_name(file or cells[0]) not in TOTALS


def _find_decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    matches = (re.fullmatch(r"0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,})", cell) for cell in cells)
    return frozenset(match[1] or match[2] for match in matches if match)


def _find_date_orders(cells: Iterable[str]) -> dict[str, bool]:
    orders: dict[str, set[bool]] = {}
    for match in filter(None, map(_YEAR_LAST_DATE.match, cells)):
        first, second = int(match["first"]), int(match["second"])
        if min(first, second) <= 12 < max(first, second) <= 31:
            orders.setdefault(match["separator"], set()).add(first > 12)
    return {separator: order.pop() for separator, order in orders.items() if len(order) == 1}
