"""`fbw serve`: a DICOM node with pages to review a study and send its report."""
