"""What MONAI Label 0.8.5 needs in order to be imported."""

from __future__ import annotations

import sys
from types import ModuleType

import pydicom.uid


def patch_pydicom_imports() -> None:
    """Provide a module that pydicom 3 removed and pydicom-seg 0.4.1 imports. Call it before importing MONAI Label.

    Remove it when MONAI Label no longer depends on that release.
    """
    module = ModuleType("pydicom._storage_sopclass_uids")
    vars(module)["SegmentationStorage"] = pydicom.uid.SegmentationStorage
    sys.modules.setdefault(module.__name__, module)
