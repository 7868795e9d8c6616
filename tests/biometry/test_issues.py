import copy
import json
import pickle
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

import pytest

from monai_fbw import ExamResult, ImageResult, InputError, Result, UsageError
from monai_fbw.biometry.issues import Interface, Issue, get_issue, get_issue_code, render_issue, render_issues
from monai_fbw.biometry.issues.catalogue import CATALOGUE, build_catalogue
from monai_fbw.biometry.issues.template import Template


@pytest.fixture(autouse=True)
def example_templates(monkeypatch):
    for template in (
        Template("example", "{file!r} has {count:,} frames.", "Split it.", {"cli": "Pass --split {limit}."}),
        Template("example_parent", "No EFW. {reasons:sentences}"),
    ):
        monkeypatch.setitem(CATALOGUE, template.code, template)


@pytest.fixture
def issue():
    return Issue("example", file=Path("{a}.dcm"), count=1200, limit=9)


def test_issue_is_its_rendered_text(issue):
    assert issue == "'{a}.dcm' has 1,200 frames. Split it."
    assert json.loads(json.dumps([issue])) == [issue]
    assert (issue.code, issue.parameters) == ("example", {"file": "{a}.dcm", "count": 1200, "limit": 9})


def test_issue_is_immutable(issue):
    with pytest.raises(AttributeError):
        issue.code = "other"
    with pytest.raises(AttributeError):
        del issue.code
    with pytest.raises(TypeError):
        issue.parameters["count"] = 1


def test_issue_rejects_unknown_code():
    with pytest.raises(KeyError, match="undefined"):
        Issue("undefined")


def test_issue_requires_parameters_of_every_remedy():
    with pytest.raises(TypeError, match="limit"):
        Issue("example", file="a.dcm", count=1)


@pytest.mark.parametrize(
    "copy_issue",
    [
        copy.copy,
        copy.deepcopy,
        lambda issue: pickle.loads(pickle.dumps(issue)),
        lambda issue: get_issue(pickle.loads(pickle.dumps(InputError(issue)))),
        lambda issue: asdict(ImageResult("a.dcm", problem=issue))["problem"],
        lambda issue: replace(ImageResult("a.dcm", problem=issue), frame=1).problem,
    ],
)
def test_issue_survives_copying(issue, copy_issue):
    copied = copy_issue(render_issue(Issue("example_parent", reasons=[issue]), "cli"))
    assert copied == "No EFW. '{a}.dcm' has 1,200 frames. Pass --split 9."
    assert (copied.code, copied.parameters["reasons"][0].code) == ("example_parent", "example")


@pytest.mark.parametrize(
    ("interface", "remedy"), [("cli", "Pass --split 9."), ("api", "Split it."), (None, "Split it.")]
)
def test_render_issue_selects_remedy(issue, interface, remedy):
    assert render_issue(render_issue(issue, "cli"), interface) == f"'{{a}}.dcm' has 1,200 frames. {remedy}"


def test_render_issues_reaches_every_issue_of_result(issue):
    images = (ImageResult("a.dcm", problem=issue), ImageResult("b.dcm"))
    result = Result((ExamResult("exam-1", images, problem=issue, notes=("plain", issue)),))
    (exam,) = render_issues(result, "cli").exams
    expected = "'{a}.dcm' has 1,200 frames. Pass --split 9."
    assert (exam.problem, exam.images[0].problem, exam.notes) == (expected, expected, ("plain", expected))
    assert exam.images[1] is images[1]
    assert result.exams[0].problem.endswith("Split it.")


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("{values:and}", ("head", "abdomen", "femur"), "head, abdomen and femur"),
        ("{values:or}", ("head", "femur"), "head or femur"),
        ("{values:or}", ("head",), "head"),
        ("{values:.1f}", (0.14, 2), "0.1, 2.0"),
    ],
)
def test_template_joins_tuples(text, values, expected):
    assert Template("example", text).render_text({"values": values}) == expected


def test_get_issue_classifies_errors(issue):
    assert get_issue(UsageError(issue)) is issue
    plain, unexpected = get_issue(InputError("A {plain} message.")), get_issue(KeyError("Secret^Mother"))
    assert (plain.code, plain) == ("invalid_input", "A {plain} message.")
    assert (unexpected.code, unexpected.parameters) == ("unexpected_error", {"error_type": "KeyError"})


def test_get_issue_code_is_none_without_issue(issue):
    assert [get_issue_code(text) for text in (issue, "plain", None)] == ["example", None, None]


def test_catalogue_rejects_duplicate_code():
    with pytest.raises(ValueError, match="'example' is defined twice"):
        build_catalogue([[Template("example", "A.")], [Template("example", "B.")]])


def test_catalogue_templates_are_well_formed():
    for code, template in CATALOGUE.items():
        assert re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", code)
        assert all(name.isidentifier() for name in template.parameter_names), code
        assert set(template.remedies) <= set(get_args(Interface.__value__)), code


def test_catalogue_keeps_command_line_options_out_of_neutral_and_api_text():
    for code, template in CATALOGUE.items():
        texts = [template.message, template.remedy, template.remedies.get("api", "")]
        assert not re.search(r"--[a-z]", " ".join(texts)), code
        assert "--mm-per-px" not in template.remedies.get("deploy", ""), code
