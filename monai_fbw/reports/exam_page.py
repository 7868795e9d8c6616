"""An exam's HTML page: the EFW, the images behind it, the growth charts and what was not counted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from monai_fbw.biometry.corrections import NO_CORRECTIONS
from monai_fbw.biometry.issues import render_issues
from monai_fbw.biometry.issues.exams import MULTIPLE_FETUS_CODES
from monai_fbw.biometry.redaction import label_files, redact_text
from monai_fbw.biometry.results import ExamResult, Loop, Result
from monai_fbw.data.corrections import corrections_to_dict
from monai_fbw.data.exam_identity import get_modification_time
from monai_fbw.io.image_frames import Scans
from monai_fbw.reports.growth_plot import build_growth_plot
from monai_fbw.reports.html import render_template
from monai_fbw.reports.image_cards import ImageCard, build_image_cards
from monai_fbw.reports.plots import Axis, Plot

#: The limits of one page. `result.json` has everything.
MAX_LOOPS, MAX_ROWS, MAX_SCORE_POINTS = 24, 300, 300


@dataclass(frozen=True)
class LoopView:
    """One sweep with the plot of its scores and the cards of its selected frames."""

    loop: Loop
    name: str
    score_plot: Plot
    cards: list[ImageCard]


def render_exam_page(result: Result, exam: ExamResult, scans: Scans | None = None, *, identify: bool = False) -> bytes:
    """Return the self-contained page of one exam of `result`. Only `identify` puts names in it."""
    return render_template("exam.html", **build_exam_context(result, exam, scans, identify))


def build_summary_context(result: Result, exam: ExamResult, identify: bool = False) -> dict[str, Any]:
    """Return the context of summary.html and details.html. No pixels are read."""
    labels = label_files(exam, identify=identify)

    def format_text(text: str) -> str:
        return render_issues(text, "page") if identify else redact_text(text, labels)

    visits = [visit for visit in result.exams if exam.pregnancy and visit.pregnancy == exam.pregnancy]
    is_dated = all(visit.scan_date for visit in visits)
    return {
        "exam": exam,
        "identify": identify,
        "problem": exam.problem and format_text(exam.problem),
        "notes": [format_text(note) for note in exam.notes],
        "findings": [format_text(finding) for finding in exam.findings],
        "run_notes": [format_text(note) for note in result.notes],
        "growth_plots": [
            plot for curves in (exam.efw_curves, exam.ac_curves) if (plot := build_growth_plot(exam, curves))
        ],
        "visits": sorted(visits, key=lambda visit: (str(visit.scan_date) if is_dated else "", visit.ga_days or 0)),
        "max_rows": MAX_ROWS,
    }


def build_exam_context(
    result: Result, exam: ExamResult, scans: Scans | None = None, identify: bool = False
) -> dict[str, Any]:
    """Return the context of exam.html. Frames are read from `scans`, or else from the images' files."""
    labels = label_files(exam, identify=identify)
    cards = build_image_cards(exam, labels, scans, identify=identify)
    displayed = [card for card in cards if card.thumbnail]
    loops = [
        LoopView(
            loop,
            labels[loop.file],
            _build_score_plot(loop, labels[loop.file], exam),
            [card for card in displayed if card.image.file == loop.file],
        )
        for loop in exam.loops[:MAX_LOOPS]
    ]
    loop_files = {view.loop.file for view in loops}
    stills = [card for card in displayed if card.image.file not in loop_files]
    # Every page saves all the corrections of the run, so that a second round keeps the first.
    corrections = (result.corrections or NO_CORRECTIONS).mark_carried()
    return build_summary_context(result, exam, identify) | {
        "cards": cards,
        "measured_cards": [card for card in stills if card.image.calipers_px or card.image.corrected],
        "unmeasured_cards": [card for card in stills if not (card.image.calipers_px or card.image.corrected)],
        "loops": loops,
        "modification_time": get_modification_time(exam),
        "has_multiple_fetuses": bool(exam.fetus) or exam.problem_code in MULTIPLE_FETUS_CODES,
        "saved_corrections": corrections_to_dict(corrections, file_names=identify),
    }


def _build_score_plot(loop: Loop, name: str, exam: ExamResult) -> Plot:
    """Figure 2 of the blind-sweep paper: each plane's score against the frame, with the selected frames marked."""
    frame_axis = Axis("Frame", 0, max([*loop.frames, 5]), 5)
    plot = Plot(f"Score of each frame of {name}", frame_axis, Axis("Score", 0, 1, 2), 340, 220)
    chunk_size = len(loop.frames) // MAX_SCORE_POINTS + 1
    for plane, scores in loop.scores.items():
        points = list(zip(loop.frames, scores, strict=True))
        # The maximum of each chunk, so that downsampling a long loop loses no peak.
        chunks = (points[start : start + chunk_size] for start in range(0, len(points), chunk_size))
        plot.make_line((max(chunk, key=lambda point: point[1]) for chunk in chunks), f"score {plane}")
        frames = [image.frame for image in exam.images if image.file == loop.file and image.plane == plane]
        nearest = [min(points, key=lambda point: abs(point[0] - frame)) for frame in frames if points]
        plot.make_markers(nearest, f"selected {plane}")
    return plot
