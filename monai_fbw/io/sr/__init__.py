"""DICOM output for an exam, and the reading of obstetric structured reports."""

from monai_fbw.io.sr.writer import build_instances, write_dicom

__all__ = ["build_instances", "write_dicom"]
