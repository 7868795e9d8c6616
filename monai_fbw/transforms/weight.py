"""The EFW formulas in a `Compose`."""

from __future__ import annotations

from collections.abc import Mapping

from monai.config import KeysCollection
from monai.transforms import Transform

from monai_fbw.biometry.exam import build_exam_from_lengths
from monai_fbw.biometry.formulas import FORMULAS
from monai_fbw.biometry.results import BpdConvention, Weight
from monai_fbw.io.collation import collate_as_list
from monai_fbw.transforms.derived import DerivedValued

collate_as_list(Weight)


class _Formula(Transform):
    method: str
    bpd_convention: BpdConvention = "outer-outer"

    def __call__(self, lengths_mm: Mapping[str, float]) -> Weight | None:
        """Return the EFW, or None if a length is missing or out of range, or if no fetus has these lengths."""
        exam = build_exam_from_lengths("", lengths_mm, bpd_convention=self.bpd_convention)
        return next((weight for weight in exam.weights if weight.method == self.method), None)


class Hadlock(_Formula):
    """Hadlock's weight from lengths such as `{"hc": 300.0, "bpd": 84.0, "ac": 280.0, "fl": 61.0}`.

    Args:
        method: `hadlock4`, `hadlock3` (HC, AC, FL), `hadlock_bpd_ac_fl` or `hadlock_ac_fl`.
        bpd_convention: that of the lengths. `FitEllipse` gives `outer-outer`.
    """

    def __init__(self, method: str = "hadlock4", bpd_convention: BpdConvention = "outer-outer") -> None:
        if method not in (forms := [name for name in FORMULAS if name.startswith("hadlock")]):
            raise ValueError(f"method must be one of {', '.join(forms)}, got {method!r}.")
        self.method, self.bpd_convention = method, bpd_convention


class Intergrowth(_Formula):
    """The INTERGROWTH-21st weight from `hc` and `ac` in millimetres."""

    method = "intergrowth"


class Hadlockd(DerivedValued):
    """`Hadlock` of one key, stored under `output_key`."""

    def __init__(
        self,
        keys: KeysCollection = "biometry_mm",
        method: str = "hadlock4",
        bpd_convention: BpdConvention = "outer-outer",
        output_key: str = "weight",
    ) -> None:
        super().__init__(keys, Hadlock(method, bpd_convention), output_key)


class Intergrowthd(DerivedValued):
    """`Intergrowth` of one key, stored under `output_key`."""

    def __init__(self, keys: KeysCollection = "biometry_mm", output_key: str = "weight") -> None:
        super().__init__(keys, Intergrowth(), output_key)
