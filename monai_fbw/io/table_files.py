"""The records of a table file, CSV or .xlsx, from its header on."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import ftfy

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.io.archives import get_local_path
from monai_fbw.io.decoded_scan import check_data_size
from monai_fbw.io.read_errors import translate_read_errors

MAX_TABLE_BYTES = 64 << 20
MAX_WORKBOOK_COLUMNS = 256
#: The number of lines in which the header is sought, since titles and notes may precede it.
MAX_TITLE_LINES = 50
DELIMITERS = ",;\t|"

type HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class TableFile:
    """`records` are (line number, cells), after the header. `delimiter` is None for a workbook."""

    header: list[str]
    records: list[tuple[int, list[str]]]
    delimiter: str | None = None


def read_table_file(path: Path, is_header: HeaderTest) -> TableFile | None:
    """Read a table from the first line whose cells satisfy `is_header`; None if there is no such line.

    A workbook's sheets are searched in order. Text is UTF-8, UTF-16 or Windows-1252.

    Raises:
        InputError: The file cannot be read, is empty, or exceeds `MAX_TABLE_BYTES`.
    """
    with translate_read_errors(path.name):
        if path.is_dir():
            raise InputError(Issue("table_is_directory", file=path.name))
        with get_local_path(path).open("rb") as file:
            data = file.read(MAX_TABLE_BYTES + 1)
        if len(data) > MAX_TABLE_BYTES:
            raise InputError(Issue("table_too_large", file=path.name, max_mb=MAX_TABLE_BYTES >> 20))
        if data.startswith(b"\xd0\xcf\x11\xe0") or path.suffix.lower() == ".ods":
            raise InputError(Issue("unsupported_workbook", file=path.name))
        if data.startswith(b"PK\x03\x04"):
            return _read_workbook(path.name, io.BytesIO(data), is_header)
    return _read_csv(path.name, ftfy.guess_bytes(data)[0].removeprefix("\ufeff"), is_header)


def _read_workbook(name: str, file: io.BytesIO, is_header: HeaderTest) -> TableFile | None:
    import openpyxl

    check_data_size(name, sum(member.file_size for member in zipfile.ZipFile(file).infolist()), MAX_TABLE_BYTES)
    with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers store a wrong range
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            records = ((line, list(map(_format_cell, values[:MAX_WORKBOOK_COLUMNS]))) for line, values in rows)
            for line, cells in records:
                if is_header(cells):
                    return TableFile(cells, [record for record in records if any(record[1])])
                if line >= MAX_TITLE_LINES:
                    break
    return None


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.date().isoformat()
    return "" if value is None else str(value)


def _read_csv(name: str, text: str, is_header: HeaderTest) -> TableFile | None:
    if not text.strip():
        raise InputError(Issue("file_empty", file=name))
    lines = io.StringIO(text, newline="").readlines()
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        splits = {delimiter: next(csv.reader([line[:65536]], delimiter=delimiter)) for delimiter in DELIMITERS}
        if candidates := [delimiter for delimiter, cells in splits.items() if is_header(cells)]:
            # A single column is split at tabs, so that a file name may contain a comma.
            delimiter = max(candidates, key=lambda candidate: (len(splits[candidate]), candidate == "\t"))
            return TableFile(splits[delimiter], _parse_records(name, lines, index + 1, delimiter), delimiter)
    return None


def _parse_records(name: str, lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    # The appended empty line is returned as an empty record, unless an unclosed quotation consumes it.
    reader = csv.reader([*lines[start:], ""], delimiter=delimiter, skipinitialspace=True)
    records: list[tuple[int, list[str]]] = []
    line = start + 1
    with suppress(csv.Error):
        for cells in reader:
            if start + reader.line_num > len(lines):
                if cells:
                    break
                return records
            records.append((line, cells))
            line = start + 1 + reader.line_num
    raise InputError(Issue("invalid_row", file=name, line=line, reason=Issue("unclosed_quote")))
