"""MONAI transforms, in array and dictionary form."""

from monai_fbw.transforms.biometry import FemurLength, FemurLengthd, FitEllipse, FitEllipsed
from monai_fbw.transforms.ruler import RulerScale, RulerScaled
from monai_fbw.transforms.weight import Hadlock, Hadlockd, Intergrowth, Intergrowthd

__all__ = [
    "FemurLength",
    "FemurLengthd",
    "FitEllipse",
    "FitEllipsed",
    "Hadlock",
    "Hadlockd",
    "Intergrowth",
    "Intergrowthd",
    "RulerScale",
    "RulerScaled",
]
