"""The message template of one issue code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from string import Formatter
from typing import Any, Literal

#: The command line, the Python API, `python -m monai.bundle`, MONAI Label, MONAI Deploy, and the HTML pages.
type Interface = Literal["cli", "api", "bundle", "label", "deploy", "page"]


class _SequenceFormatter(Formatter):
    """`str.format` with format specifications that join the elements of a tuple."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if not isinstance(value, tuple):
            return format(value, format_spec)
        if format_spec == "sentences":
            return " ".join(value)
        if format_spec in ("and", "or"):
            leading, last = self.format_field(value[:-1], ""), self.format_field(value[-1:], "")
            return f"{leading} {format_spec} {last}" if leading else last
        return ", ".join(format(element, format_spec) for element in value)


_FORMATTER = _SequenceFormatter()


@dataclass(frozen=True)
class Template:
    """The text of one issue code, as `str.format` strings with named fields.

    A tuple parameter is joined with commas. The format specifications `and` and `or` put that conjunction before its
    last element, and `sentences` joins with spaces.

    Attributes:
        code: The stable snake_case identifier that logic, tests and JSON use.
        message: What happened, in complete sentences that hold for every interface.
        remedy: What to do about it, without any interface's option names. May be empty.
        remedies: Replacements for `remedy`, by interface.
    """

    code: str
    message: str
    remedy: str = ""
    remedies: Mapping[Interface, str] = field(default_factory=dict)

    @cached_property
    def parameter_names(self) -> frozenset[str]:
        """The fields of the message and of every remedy."""
        texts = (self.message, self.remedy, *self.remedies.values())
        return frozenset(name for text in texts for _, name, _, _ in _FORMATTER.parse(text) if name is not None)

    def render_text(self, parameters: Mapping[str, Any], interface: Interface | None = None) -> str:
        """Return the message followed by the remedy for `interface`, or by the neutral remedy for None.

        Raises:
            TypeError: `parameters` lacks a field of the message or of any interface's remedy.
        """
        if missing_names := self.parameter_names - parameters.keys():
            raise TypeError(f"Issue {self.code!r} requires the parameters {sorted(missing_names)}.")
        remedy = self.remedies.get(interface, self.remedy) if interface else self.remedy
        return _FORMATTER.vformat(f"{self.message} {remedy}", (), parameters).strip()
