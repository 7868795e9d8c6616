"""The app directory's `main.py`, which MONAI Label imports first in the server and in each background job."""

from monai_fbw.apps.label.workarounds import patch_pydicom_imports

patch_pydicom_imports()

from monai_fbw.apps.label.app import FetalBiometryApp  # noqa: E402

__all__ = ["FetalBiometryApp"]
