from dataclasses import replace

import numpy as np
import pytest

from monai_fbw.biometry.issues import Issue, get_issue, get_issue_code
from monai_fbw.data.discovery import Source
from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.errors import InputError
from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.pipelines.base import RequiredFrame
from monai_fbw.pipelines.loading import PLANE_BUNDLE, SWEEP_BUNDLE, get_cached_pipeline
from monai_fbw.simulation.demo import FETUS, render_plane_image

BLANK_FRAME_INDEX = 7


@pytest.fixture(scope="module")
def exam():
    """One cine: seven frames of the phantom's head, then a blank frame."""
    pixels, mm_per_px = render_plane_image(FETUS, "head")
    scan = ArrayScan(np.stack([*[pixels] * BLANK_FRAME_INDEX, pixels * 0]))
    return ExamInput("exam-1", (Source("cine", (mm_per_px, mm_per_px), scan=scan),))


@pytest.fixture(scope="module", params=[PLANE_BUNDLE, SWEEP_BUNDLE])
def pipeline(request):
    return get_cached_pipeline(request.param)


@pytest.fixture(scope="module")
def measured(pipeline, exam):
    return pipeline.measure_images([exam])[0]


def test_include_frames_replaces_automatic_frames_of_plane(pipeline, exam, measured):
    index = max(set(range(BLANK_FRAME_INDEX)) - {image.frame for image in measured.images})
    included = pipeline.include_frames(exam, measured, {"cine": [RequiredFrame(index)]})
    assert [(image.frame, image.plane) for image in included.images] == [(index, "head")]
    assert pipeline.aggregate_exam(exam, included).biometry_mm["hc"] == pytest.approx(FETUS.lengths_mm["hc"], rel=0.03)


def test_include_frames_retains_required_automatic_frame(pipeline, exam, measured):
    automatic = RequiredFrame(measured.images[0].frame)
    assert pipeline.include_frames(exam, measured, {"cine": [automatic, RequiredFrame(99)]}) == measured
    included = pipeline.include_frames(exam, measured, {"cine": [RequiredFrame(BLANK_FRAME_INDEX, "head"), automatic]})
    assert [image.frame for image in included.images] == [automatic.index, BLANK_FRAME_INDEX]


def test_include_frames_retains_only_exclusive_automatic_frame(pipeline, exam, measured):
    selected = measured.images[-1]
    included = pipeline.include_frames(exam, measured, {"cine": [RequiredFrame(selected.frame, is_exclusive=True)]})
    assert included.images == (selected,)


def test_measure_source_frame_gives_scale_and_area_of_refused_frame(pipeline, exam):
    (image,) = pipeline.measure_source_frame(exam.sources[0], BLANK_FRAME_INDEX)
    assert (image.plane, image.scale.mm_per_px) == ("other", exam.sources[0].mm_per_px)
    assert image.area_px
    with pytest.raises(InputError) as error:
        pipeline.measure_source_frame(exam.sources[0], BLANK_FRAME_INDEX + 1)
    assert get_issue(error.value).code == "frame_out_of_range"


@pytest.mark.slow
def test_measure_images_resumes_from_store(pipeline, exam, measured):
    class MemoryStore(dict):
        def load(self, sources):
            return self.get(sources[0].file)

        def save(self, sources, measured):
            self[sources[0].file] = measured

    pipeline.measure_images([exam], store=(store := MemoryStore()))
    unreadable = ExamInput("exam-1", (Source("cine"),))
    assert pipeline.measure_images([unreadable], store=store) == [measured]


def test_measure_source_frame_gives_calipers_of_named_plane_despite_refusal(exam):
    pipeline = get_cached_pipeline(PLANE_BUNDLE)
    (accepted,) = pipeline.measure_source_frame(exam.sources[0], 0, plane="head")

    def refuse(data):
        (image,) = pipeline.measurement(data)["images"]
        return {"images": [replace(image, plane="other", calipers_px={}, problem=Issue("not_standard_plane"))]}

    (image,) = replace(pipeline, measurement=refuse).measure_source_frame(exam.sources[0], 0, plane="head")
    assert (image.plane, image.problem.code) == ("head", "not_standard_plane")
    assert np.array(image.calipers_px["bpd"]) == pytest.approx(np.array(accepted.calipers_px["bpd"]), abs=2)


def test_measure_images_continues_after_unexpected_exception(exam):
    class FailingScan(ArrayScan):
        def frames(self, *arguments, **keywords):
            raise ZeroDivisionError

    sources = (Source("failing", scan=FailingScan(np.zeros((32, 32)))), *exam.sources)
    (measured,) = get_cached_pipeline(PLANE_BUNDLE).measure_images([replace(exam, sources=sources)])
    assert [get_issue_code(image.problem) for image in measured.images] == ["unexpected_error", None]
