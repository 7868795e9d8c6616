"""The corrections that the report in an output directory was made with."""

from __future__ import annotations

import json
from html.parser import HTMLParser
from typing import Any

from monai_fbw.biometry.corrections import NO_CORRECTIONS, Corrections
from monai_fbw.data.corrections import KIND, parse_corrections, read_corrections
from monai_fbw.reports.output_directory import CORRECTIONS_NAME, INDEX_NAME, OutputDirectory


def read_stored_corrections(output: OutputDirectory) -> Corrections:
    """Return the directory's corrections as carried entries. Raises UsageError if its corrections file is corrupt."""
    if (output.path / CORRECTIONS_NAME).exists():
        return read_corrections(output.path / CORRECTIONS_NAME).mark_carried()
    if (output.path / INDEX_NAME).exists():
        return NO_CORRECTIONS
    # A report of 0.2.0 has no index, and holds its corrections only in its pages.
    parser = _EmbeddedCorrectionsParser()
    for page in output.list_pages():
        parser.feed(page.read_text(encoding="utf-8", errors="replace"))
    return NO_CORRECTIONS.merge(
        parse_corrections({"kind": KIND, "version": 1, "images": list(parser.entries.values())})
    ).mark_carried()


class _EmbeddedCorrectionsParser(HTMLParser):
    """Collects the version 1 entries in the data attributes of 0.2.0's pages."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[tuple[Any, ...], dict[str, Any]] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if saved := attributes.get("data-saved"):
            for entry in json.loads(saved)["images"]:
                self.entries.setdefault(_get_entry_key(entry), entry)
        if editor_json := attributes.get("data-editor"):
            editor = json.loads(editor_json)
            entry = editor["entry"]
            if entry.get("calipers_px"):  # the page also has the caliper that the person accepted as it was
                entry["calipers_px"] = editor["calipers_px"]
            if entry.keys() & {"calipers_px", "scale", "left_out"}:
                self.entries[_get_entry_key(entry)] = entry


def _get_entry_key(entry: dict[str, Any]) -> tuple[Any, ...]:
    return entry["sha256"], entry["frame"], *entry["area_px"]
