import json
import math

import numpy as np

from monai_fbw.biometry.exam import build_exam_from_images, build_exam_from_lengths
from monai_fbw.biometry.gestational_age import Dates
from monai_fbw.biometry.issues import Issue
from monai_fbw.biometry.results import ExamResult, ImageResult, Result, Scale
from monai_fbw.reports.result_json import result_to_json


def parse_exam(exam):
    content = json.loads(result_to_json(Result((exam,))))
    assert content["format"] == 1
    return content["exams"][0]


def test_result_to_json_image_has_documented_keys_and_rounding():
    scale, calipers = Scale((0.123456, 0.123456), "ruler"), {"fl": ((1.004, 2.0), (np.float32(3.5), 4.0))}
    image = ImageResult("f.png", np.int64(2), "femur", np.float32(0.98765), scale, calipers, {"fl": 48.3349})
    assert (
        parse_exam(build_exam_from_images("exam-1", [image]))["images"][0].items()
        >= {
            "file": "f.png",
            "frame": 2,
            "plane": "femur",
            "confidence": 0.988,
            "scale": {"mm_per_px": [0.123456, 0.123456], "source": "ruler"},
            "calipers_px": {"fl": [[1.0, 2.0], [3.5, 4.0]]},
            "biometry_mm": {"fl": 48.33},
            "problem": None,
        }.items()
    )


def test_result_to_json_weight_has_documented_keys():
    expected = {"method": "intergrowth", "grams": 1499, "interval_g": [1229, 1768], "chart": None, "centile": None}
    assert parse_exam(build_exam_from_lengths("a", {"hc": 290, "ac": 260}))["weights"][0].items() >= expected.items()
    dated = parse_exam(build_exam_from_lengths("a", {"hc": 290, "ac": 260}, Dates(34 * 7)))["weights"][0]
    assert (dated["chart"], dated["flag"]) == ("intergrowth2017", "small")


def test_result_to_json_writes_non_finite_number_as_null():
    image = ImageResult("f.png", plane="femur", confidence=math.nan, biometry_mm={"fl": math.inf})
    exam = parse_exam(build_exam_from_images("a", [image]))
    assert (exam["images"][0]["confidence"], exam["images"][0]["biometry_mm"]) == (None, {"fl": None})
    assert exam["biometry_mm"] == {}


def test_result_to_json_has_code_for_each_problem_and_note():
    image = ImageResult("f.png", problem=Issue("left_out"))
    exam = parse_exam(ExamResult("a", (image,), problem=Issue("scale_not_found"), notes=(Issue("dates_corrected"),)))
    assert (exam["problem_code"], exam["note_codes"]) == ("scale_not_found", ["dates_corrected"])
    assert (exam["images"][0]["problem"], exam["images"][0]["problem_code"]) == ("Left out by a person.", "left_out")
