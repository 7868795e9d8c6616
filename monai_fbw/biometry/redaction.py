"""The labels that stand for files in reports, and problems and notes with those labels in place of names."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_fbw.biometry.issues import Interface, Issue, get_issue_code, render_issue
from monai_fbw.biometry.results import ExamResult, ImageResult

#: The issue parameters that hold a file name, a directory name or a path.
NAME_PARAMETERS = frozenset({"file", "path", "directory"})


def label_files(exam: ExamResult, *, identify: bool = False) -> dict[str, str]:
    """Return each file's label: `Sweep N` or `File N` in the order of the exam's JSON, or its name if `identify`."""
    labels = {loop.file: f"Sweep {number}" for number, loop in enumerate(exam.loops, 1)}
    names = {file: f"{label} ({Path(file).name})" for file, label in labels.items()}
    for image in exam.images:
        labels.setdefault(image.file, f"File {len(labels) + 1}")
        names.setdefault(image.file, Path(image.file).name or image.file)
    return names if identify else labels


def redact_problem(image: ImageResult, label: str = "The file", interface: Interface | None = "page") -> str | None:
    """Return the image's problem for `interface`, with `label` in place of every file or directory name."""
    if image.problem is None:
        return None
    if image.plane is None and get_issue_code(image.problem) in (None, "invalid_input"):
        return Issue("reason_withheld")  # a reader's free text may name any directory
    return redact_text(image.problem, {image.file: label}, label, interface)


def redact_text(
    text: str, labels: Mapping[str, str], default_label: str = "a file", interface: Interface | None = "page"
) -> str:
    """Return a problem or note for `interface`, without the names of the files in `labels` or of their directories."""
    labels_by_name = {Path(file).name: label for file, label in labels.items()}
    paths = [Path(file).absolute() for file in labels]
    names = {path.name for path in paths} | {part + os.sep for path in paths for part in path.parent.parts[1:]}

    def redact_value(value: Any, parameter: str = "") -> Any:
        if isinstance(value, Issue):
            return Issue(value.code, **{key: redact_value(nested, key) for key, nested in value.parameters.items()})
        if isinstance(value, tuple):
            return tuple(redact_value(element, parameter) for element in value)
        if isinstance(value, str) and parameter in NAME_PARAMETERS:
            return labels_by_name.get(Path(value).name, default_label)
        if isinstance(value, str) and parameter in ("value", "text"):  # a manifest's cell, which may be a name
            return "\N{HORIZONTAL ELLIPSIS}"
        if isinstance(value, str) and value in labels_by_name and "." in value:
            return labels_by_name[value]
        # Free text, such as a library's error message, is withheld if it quotes a path.
        is_free_text = isinstance(value, str) and (" " in value or os.sep in value)
        return Issue("reason_withheld") if is_free_text and any(name in value for name in names if name) else value

    redacted = redact_value(text)
    return render_issue(redacted, interface) if isinstance(redacted, Issue) else str(redacted)
