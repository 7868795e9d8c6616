"""Fetal weight from ultrasound. Research software, not a medical device."""

from monai_fbw.api import evaluate, measure, sweep, weight, write
from monai_fbw.biometry.results import ExamResult, ImageResult, Result, Weight
from monai_fbw.errors import InputError, OutputError, UsageError

__all__ = [
    "ExamResult",
    "ImageResult",
    "InputError",
    "OutputError",
    "Result",
    "UsageError",
    "Weight",
    "evaluate",
    "measure",
    "sweep",
    "weight",
    "write",
]
