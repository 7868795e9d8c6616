"""File access: scan formats, panes, DICOM SR, tables and atomic writes."""
