"""A problem or note: a string that keeps the code and parameters that it was rendered from."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from types import MappingProxyType
from typing import Any, NoReturn

from monai_fbw.biometry.issues.catalogue import CATALOGUE
from monai_fbw.biometry.issues.template import Interface
from monai_fbw.errors import InputError, UsageError


class Issue(str):
    """An immutable problem or note. Its string value is the rendered message, with the interface-neutral remedy.

    It compares, hashes and serialises to JSON as that string. Pickling and copying keep the code and parameters;
    `str()`, formatting and string methods return plain strings.

    Args:
        code: A code of the catalogue.
        parameters: The values of the template's fields, and any others that callers read. A value may be another
            issue. A path is stored as a string, and a list as a tuple.

    Raises:
        KeyError: `code` is not in the catalogue.
        TypeError: A field of the template has no parameter.
    """

    code: str
    parameters: Mapping[str, Any]

    def __new__(cls, code: str, /, **parameters: Any) -> Issue:
        if code not in CATALOGUE:
            raise KeyError(f"Unknown issue code {code!r}.")
        parameters = {name: _freeze_parameter(value) for name, value in parameters.items()}
        return _create_issue(CATALOGUE[code].render_text(parameters), code, parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_issue, (str(self), self.code, dict(self.parameters))

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"Issue is immutable, cannot set {name!r}.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"Issue is immutable, cannot delete {name!r}.")


def render_issue(issue: Issue, interface: Interface | None) -> Issue:
    """Return `issue` with the remedies of `interface` in its text and its nested issues; None gives neutral ones."""
    parameters = render_issues(dict(issue.parameters), interface)
    return _create_issue(CATALOGUE[issue.code].render_text(parameters, interface), issue.code, parameters)


def render_issues[T](tree: T, interface: Interface | None) -> T:
    """Apply `render_issue` to every issue in nested dataclasses, mappings, tuples and lists, such as a `Result`.

    Returns:
        A tree of the same structure. `tree` is not modified, and its branches without an issue are shared.
    """
    node: Any = tree
    if isinstance(node, Issue):
        node = render_issue(node, interface)
    elif is_dataclass(node) and not isinstance(node, type):
        values = {field.name: getattr(node, field.name) for field in fields(node) if field.init}
        if changes := _render_children(values, interface):
            node = replace(node, **changes)
    elif isinstance(node, Mapping):
        if changes := _render_children(node, interface):
            node = {**node, **changes}
    elif isinstance(node, tuple | list) and (changes := _render_children(dict(enumerate(node)), interface)):
        create_sequence = getattr(node, "_make", type(node))  # a named tuple is built with `_make`
        node = create_sequence(changes.get(index, element) for index, element in enumerate(node))
    return node


def get_issue(error: BaseException) -> Issue:
    """Return the issue that `error` was raised with, as in `InputError(Issue(...))`.

    An `InputError` or `UsageError` with a plain message gives `invalid_input`. Any other exception gives
    `unexpected_error`, without its message, which may quote patient data.
    """
    if error.args and isinstance(error.args[0], Issue):
        return error.args[0]
    if isinstance(error, InputError | UsageError):
        return Issue("invalid_input", message=str(error))
    return Issue("unexpected_error", error_type=type(error).__name__)


def get_issue_code(text: str | None) -> str | None:
    """Return the code of a problem or note, or None if `text` is None or a plain string."""
    return text.code if isinstance(text, Issue) else None


def _create_issue(text: str, code: str, parameters: dict[str, Any]) -> Issue:
    issue = str.__new__(Issue, text)
    vars(issue).update(code=code, parameters=MappingProxyType(parameters))
    return issue


def _freeze_parameter(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _render_children(children: Mapping[Any, Any], interface: Interface | None) -> dict[Any, Any]:
    """Return the rendered values of the children that contain an issue, by key."""
    return {
        key: rendered for key, child in children.items() if (rendered := render_issues(child, interface)) is not child
    }
