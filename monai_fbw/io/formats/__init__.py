"""Every file format behind one `Scan`. Each family's library is imported only when a file needs it."""

from monai_fbw.io.formats.dispatch import open_scan

__all__ = ["open_scan"]
