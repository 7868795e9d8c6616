"""The manual's links, and its reference page against the code."""

import inspect
import re
import runpy

import pytest

import monai_fbw
from tests.helpers.environment import REPOSITORY_ROOT

PAGES = sorted(path for pattern in ("*.md", "docs/*.md", "bundles/*/*/*.md") for path in REPOSITORY_ROOT.glob(pattern))
REFERENCE = REPOSITORY_ROOT / "docs" / "reference.md"


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPOSITORY_ROOT).as_posix())
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_reference_has_the_catalogues_issue_codes():
    script = runpy.run_path(REPOSITORY_ROOT / "scripts" / "document_issue_codes.py")
    assert REFERENCE.read_text("utf-8") == script["render_page"](), "Run scripts/document_issue_codes.py."


def test_reference_has_every_public_name_and_keyword():
    text = REFERENCE.read_text("utf-8").partition("## Issue codes")[0]
    for name in monai_fbw.__all__:
        assert f"`{name}" in text
        if inspect.isfunction(function := getattr(monai_fbw, name)):
            rows = [row for row in text.splitlines() if re.search(rf"`{name}[`(]", row)]
            assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", " ".join(rows)))
