"""Rendering the page templates. All values are escaped, and a page can load nothing from outside itself."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from typing import TYPE_CHECKING, Any

from monai_fbw.biometry import formatting
from monai_fbw.biometry.corrections import CALIPER_NAMES, FETUS_LABELS
from monai_fbw.biometry.formulas import get_method_title
from monai_fbw.biometry.gestational_age import format_ga
from monai_fbw.biometry.growth_charts import CHART_TITLES
from monai_fbw.reports import labels
from monai_fbw.reports.result_json import GENERATOR

if TYPE_CHECKING:
    from jinja2 import BaseLoader, Environment


def create_environment(*extra_loaders: BaseLoader) -> Environment:
    """Return a Jinja environment with the report's templates, filters and globals. `extra_loaders` are tried first.

    The globals `style`, `editor_script` and `script` hold page.css, editor.js, and editor.js with offline.js.
    """
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("monai_fbw.reports")
    environment = Environment(
        loader=ChoiceLoader([*extra_loaders, loader]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, editor_script, offline_script = (
        loader.get_source(environment, name)[0] for name in ("page.css", "editor.js", "offline.js")
    )
    script = editor_script + offline_script
    environment.globals |= {
        "style": style,
        "editor_script": editor_script,
        "script": script,
        "script_sha256": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "generator": GENERATOR,
        "formatting": formatting,
        "labels": labels,
        "measurable_planes": tuple(CALIPER_NAMES),
        "fetus_labels": FETUS_LABELS,
    }
    environment.filters |= {
        "number": lambda value, spec=".1f": "\N{EN DASH}" if value is None else format(value, spec),
        "printable": formatting.escape_unprintable,
        "sentence": _format_sentence,
        "chart_title": CHART_TITLES.get,
        "method_title": get_method_title,
        "ga": format_ga,
    }
    return environment


def render_template(template: str, **values: Any) -> bytes:
    """Render one of the report's templates as UTF-8."""
    return _get_environment().get_template(template).render(values).encode()


@cache
def _get_environment() -> Environment:
    return create_environment()


def _format_sentence(text: str) -> str:
    """Capitalise `text`, unless it starts with a file name, and end it with a full stop."""
    text = text[0].upper() + text[1:] if text.partition(" ")[0].isalpha() else text
    return formatting.escape_unprintable(text.rstrip(".") + ".")
