"""Issues of input files: image formats, discovery, tables and structured reports.

A file or directory name is always the parameter `file`, so that a report can withhold it.
"""

from monai_fbw.biometry.issues.template import Template

_GENERAL = (
    Template("invalid_input", "{message}"),
    Template("unexpected_error", "Processing failed with an unexpected {error_type}.", "Report this as a bug."),
    Template(
        "invalid_spacing",
        "{value!r} is not a pixel spacing.",
        "Give one number, or x and y as in 0.28x0.22, from {min_mm:g} to {max_mm:g} mm per pixel.",
    ),
)

_FILES = (
    Template("file_not_found", "{file} does not exist."),
    Template("file_unreadable", "{file} cannot be read: {reason}."),
    Template("file_empty", "{file} is empty."),
    Template("file_corrupt", "{file} is corrupt or truncated.", "Export or copy it again."),
    Template("not_regular_file", "{file} is not a regular file."),
    Template(
        "unknown_format",
        "{file} is not in a supported format (DICOM, PNG, JPEG, BMP, TIFF, MP4, AVI, MOV, NIfTI, MHA, NRRD, ZIP).",
    ),
    Template("unsupported_archive", "{file} is an archive or an office document, not a scan.", "Unpack or export it."),
    Template("nested_archive", "{file} is an archive inside an archive.", "Unpack it."),
    Template("encrypted_archive", "{file} is protected by a password.", "Unpack it."),
    Template("too_many_members", "{file} contains more than the limit of {max_count:,} files.", "Unpack it."),
    Template("data_too_large", "{file} exceeds the limit of {max_mb:,} MB when uncompressed.", "Split it."),
    Template("image_too_large", "{file} is too large: the limit is {max_side_px:,} pixels per side."),
    Template("too_many_frames", "{file} has more than the limit of {max_count:,} frames.", "Split it."),
    Template("no_image", "{file} contains no image."),
    Template("mixed_frame_sizes", "{file} has frames of different sizes.", "Save them as separate files."),
    Template("unsupported_pixel_type", "{file} has an unsupported pixel type.", "Save it as greyscale or RGB."),
    Template("unsupported_codec", "{file} uses an unsupported compression.", "Export it uncompressed or as H.264."),
    Template("video_size_mismatch", "{file} contains a video whose size contradicts its header.", "Export it again."),
    Template(
        "invalid_array_shape", "{file} has shape ({shape}).", "Give (H, W), (H, W, 3), (N, H, W) or (N, H, W, 3)."
    ),
    Template("invalid_axis_order", "{file} has frames of {width} x {height} pixels.", "Save its axes as x, y, frame."),
    Template("data_file_missing", "{file} is only a header, and the data file that it names is missing."),
    Template(
        "data_file_outside",
        "{file} names a data file outside its own directory.",
        "Save it as one file, or put the data file beside the header.",
    ),
    Template("multiple_data_files", "{file} stores its frames in separate files.", "Save it as one file."),
    Template(
        "not_single_scan",
        "{file} is a directory that contains neither one scan nor one series of numbered frames.",
        "Name the file to load.",
    ),
    Template("dicom_not_image", "{file} is a DICOM report or index, not an image."),
    Template("not_ultrasound", "{file} is not an ultrasound image: its modality is {modality}."),
)

_DISCOVERY = (
    Template("no_scans", "{file} contains no scans."),
    Template("directory_too_deep", "{file} is nested deeper than the limit of {max_depth} directories."),
    Template("hidden_file", "{file} is a hidden or system file."),
    Template("own_output", "{file} is an output of this program, not a scan."),
    Template("annotation_file", "{file} is a segmentation mask, not a scan."),
    Template("table_not_named", "{file} is a table, which is read only when it is named as an input."),
    Template("skipped_count", "{kind}: {count:,}"),
    Template("files_skipped", "Files skipped because they are not scans: {count:,} ({kinds})."),
    Template("columns_ignored", "The manifest has columns that were ignored: {columns}."),
    Template("typed_biometry", "This manifest row gives typed biometry, not a scan."),
)

_TABLES = (
    Template("table_too_large", "{file} is larger than the limit of {max_mb} MB for a table.", "Split it."),
    Template("table_is_directory", "{file} is a directory, not a table."),
    Template("unsupported_workbook", "{file} is a workbook in an unsupported format.", "Save it as .xlsx or CSV."),
    Template("header_not_found", "{file} has no header line with the column {columns:and}."),
    Template("table_without_rows", "{file} lists no files."),
    Template("invalid_row", "{file}, line {line}: {reason}"),
    Template("invalid_cell", "{file}, line {line}, column {column}: {reason}"),
    Template("unclosed_quote", "A quotation mark is never closed."),
    Template(
        "too_many_cells", "The row has more cells than the header.", "Quote any value that contains {delimiter!r}."
    ),
    Template("duplicate_columns", "Two columns have this name and their values differ.", "Remove one."),
    Template(
        "characters_lost", "The cell has question marks in place of letters.", "Save the table as .xlsx or CSV UTF-8."
    ),
    Template("blank_cell", "The cell is blank."),
    Template("not_a_number", "{value!r} is not a number."),
    Template(
        "ambiguous_number",
        "The separator in {value!r} could mark decimals or thousands.",
        "Use one decimal separator and no thousands separator.",
    ),
    Template(
        "patient_missing",
        "The cell is blank, and the file's directory contains scans of several patients.",
        "Fill in every row.",
    ),
)

_STRUCTURED_REPORTS = (
    Template(
        "not_structured_report",
        "{file} is not a DICOM structured report.",
        "Measure it if it is an image.",
        {"cli": "For images, use fbw measure.", "api": "For images, use measure()."},
    ),
    Template(
        "report_without_biometry",
        "{file} contains no coded BPD, HC, AC or FL: it is not an obstetric report, or nothing was measured.",
    ),
    Template(
        "report_fetus_unassigned",
        "No EFW: the report describes several fetuses, but does not assign each measurement to one of them.",
    ),
    Template("report_biometry_invalid", "No EFW. {reasons:sentences}", "Type the correct measurements."),
    Template("report_unit_unknown", "The report's {length} is in neither mm nor cm."),
    Template("report_length_not_positive", "The report's {length} is not a positive number."),
    Template(
        "report_length_ambiguous",
        "The report's {length} ranges from {min_mm:g} to {max_mm:g} mm, and no value is selected.",
    ),
    Template(
        "report_bpd_convention_unknown",
        "The report does not state the BPD convention. It is read as outer to inner, as Hadlock's formulas expect.",
    ),
    Template(
        "report_private_code",
        "The report's {length} has a vendor's private code, and was identified by its name.",
        "Check it against the scanner's display.",
    ),
    Template(
        "report_length_unread",
        "The report has a measurement with a vendor's private code that was not read, and may be the {lengths:or}.",
        "Check the scanner's display, and type the measurements if so.",
    ),
    Template(
        "report_fetus",
        "This is fetus {fetus} of the report. The formulas and charts were derived from singleton pregnancies.",
    ),
    Template(
        "age_from_report",
        "The gestational age is from the report's dates.",
        "Provide the age if the pregnancy was redated since.",
        {"cli": "Pass --ga if the pregnancy was redated since.", "api": "Pass ga if the pregnancy was redated since."},
    ),
    Template("stored_refusal", "{comment}"),
    Template("stored_note", "{comment}"),
    Template("mixed_patient_ids", "No DICOM report was written: the exam's files have different patient ids."),
    Template(
        "foreign_dicom_output",
        "{file} in the output directory was not written by this program, so it is not replaced.",
        "Choose another directory.",
    ),
)

TEMPLATES = (*_GENERAL, *_FILES, *_DISCOVERY, *_TABLES, *_STRUCTURED_REPORTS)
