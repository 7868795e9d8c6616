import json
from dataclasses import replace
from pathlib import Path

import pytest

from monai_fbw.biometry.calipers import calipers_to_shape
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ImageResult
from monai_fbw.data.annotations import Label
from monai_fbw.evaluation.cases import Proportion
from monai_fbw.evaluation.plane_metrics import compare_with_labels
from monai_fbw.reports.evaluation_json import evaluation_to_json
from monai_fbw.reports.terminal_evaluation import render_evaluation
from monai_fbw.reports.writer import write_validation


def create_label(image, **fields):
    """Return a label that agrees with the image."""
    shape = calipers_to_shape(image.calipers_px)
    return replace(
        Label(Path(image.file), "p", "", image.plane, "", "A", "", shape, lengths_mm=image.biometry_mm), **fields
    )


def evaluate_pairs(*pairs):
    return compare_with_labels([label for label, _ in pairs], [[image] for _, image in pairs])


def test_compare_with_labels_groups_by_scanner_and_counts_refusals(images):
    femur = images[2]
    comparison = evaluate_pairs(
        (create_label(femur, lengths_mm={"fl": 58}), femur),
        (create_label(femur, lengths_mm={"fl": 64}, scanner="B"), femur),
        (create_label(femur, scanner="B"), replace(femur, problem="faint")),
    ).lengths["fl"]
    assert (comparison.overall.measured, comparison.overall.refused, comparison.overall.bias) == (2, 1, -1)
    assert {name: (part.bias, part.refused) for name, part in comparison.by_scanner.items()} == {
        "A": (2, 0),
        "B": (-4, 1),
    }


def test_compare_with_labels_matches_diameters_by_name_and_by_size(images):
    abdomen = replace(images[1], biometry_mm={"tad": 80, "apad": 90})
    lengths = evaluate_pairs((create_label(abdomen, lengths_mm={"tad": 90, "apad": 80}), abdomen)).lengths
    assert {name: value.overall.bias for name, value in lengths.items()} == {
        "tad": -10,
        "apad": 10,
        "ad_long": 0,
        "ad_short": 0,
    }


def test_compare_with_labels_accepts_image_that_lacks_only_scale(images, screen):
    head, abdomen, femur = images
    cerebellar, thorax = (
        create_label(head, head_view="trans-cerebellum"),
        create_label(abdomen, plane="thorax", lengths_mm={}),
    )
    evaluation = evaluate_pairs(
        (create_label(head), head),
        (create_label(femur), ImageResult("", problem="corrupt")),
        (create_label(femur, plane="", lengths_mm={}), femur),
        (thorax, screen("abdomen", mm_per_px=None)),
        (thorax, ImageResult("", problem="corrupt")),
        (thorax, ImageResult("", plane="other", problem="chest")),
        (cerebellar, head),
        (cerebellar, screen("head", mm_per_px=None)),
        (cerebellar, ImageResult("", plane="head", problem="cerebellum")),
    )
    assert evaluation.confusion["thorax"] == {"head": 0, "abdomen": 1, "femur": 0, "other": 1, "unread": 1}
    assert evaluation.standard_given_right_plane == evaluation.other_given_length == Proportion(1, 2)
    assert evaluation.non_standard_given_length == Proportion(3, 5)
    assert evaluation.other_given_length_by_scanner == {"A": Proportion(1, 2)}
    assert evaluation.trans_cerebellum_accepted == Proportion(2, 3)
    assert evaluation.trans_cerebellum_kept_out == Proportion(1, 3)
    assert (evaluation.overlap["head"].dice, evaluation.overlap["femur"].missed) == (1, 1)
    assert evaluation.lengths["hc"].overall.measured == 1


def test_compare_with_labels_selects_annotated_pane(images):
    femur = images[2]
    other_pane = replace(femur, area_px=(700, 0, 800, 600), confidence=1.0, biometry_mm={"fl": 30})
    assert compare_with_labels([create_label(femur)], [[other_pane, femur]]).lengths["fl"].overall.bias == 0


def test_compare_with_labels_compares_efw_by_one_formula(images):
    exact = [(create_label(image), image) for image in images]
    longer = [*exact[:2], (exact[2][0], replace(images[2], biometry_mm={"fl": 63}))]
    headless = [(exact[0][0], replace(images[0], problem="faint")), *exact[1:]]
    exams = {"longer": longer, "headless": headless, "unmarked head": exact[1:]}
    weight = evaluate_pairs(
        *((replace(label, exam=name), image) for name in exams for label, image in exams[name])
    ).weight.overall
    assert (weight.measured, weight.refused) == (1, 1)
    assert weight.mean_abs_percent == pytest.approx(100 * (10 ** (0.3 * (0.174 - 0.00386 * 28.27)) - 1), abs=0.05)


def test_write_validation_shows_figures_and_worst_case_first(images, screen, tmp_path):
    worst = screen("femur", "worst.png")
    pairs = [(create_label(image), image) for image in images]
    evaluation = evaluate_pairs(
        *pairs, (create_label(worst, lengths_mm={"fl": 50}, scanner="<b>", patient="q", row=7), worst)
    )
    data, page = (path.read_text() for path in write_validation(evaluation, tmp_path / "out"))
    assert json.loads(data)["lengths_mm"]["fl"]["by_scanner"]["<b>"]["bias"] == 10
    assert "+5.00" in render_evaluation(evaluation)
    assert all(text in page for text in ("+5.00", "FL: Bland-Altman", "EFW: relative error", "&lt;b&gt;"))
    assert page.index("row 7, patient q") < page.index("FL 60.0 mm, marked 60.0") < page.index("Bland-Altman")
    assert "worst.png" not in page
    assert "worst.png" in write_validation(evaluation, tmp_path / "named", identify=True)[1].read_text()
    assert "Jane" not in page
    assert write_validation(evaluation, tmp_path / "out")[1].read_text() == page


def test_evaluation_views_name_each_missing_and_refused_file(images, tmp_path):
    head, _, femur = images
    missing = ImageResult(head.file, problem=Issue("file_not_found", file="head.png"))
    refused = replace(femur, problem=Issue("outline_uncertain", plane="femur"))
    evaluation = evaluate_pairs((create_label(head, row=2), missing), (create_label(femur, row=3), refused))
    data, page = (path.read_text() for path in write_validation(evaluation, tmp_path / "out"))
    assert [(entry["row"], entry["status"], entry["problem_code"]) for entry in json.loads(data)["problems"]] == [
        (2, "missing", "file_not_found"),
        (3, "refused", "outline_uncertain"),
    ]
    assert all(text in page for text in ("does not exist", "row 2, patient p", "too faint", "row 3, patient p"))
    assert "head.png" not in page
    assert all(text in render_evaluation(evaluation) for text in ("head.png does not exist", "femur.png", "too faint"))


def test_evaluation_views_say_that_nothing_can_be_scored(images, tmp_path):
    evaluation = evaluate_pairs((create_label(images[0], plane="", shape=None, lengths_mm={}), images[0]))
    assert json.loads(evaluation_to_json(evaluation))["note_codes"] == ["nothing_to_score"]
    assert "nothing to score" in render_evaluation(evaluation)
    assert "nothing to score" in write_validation(evaluation, tmp_path / "out")[1].read_text()
