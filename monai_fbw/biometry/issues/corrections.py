"""Issues of corrections, of the output directory and of the arguments of the Python API."""

from collections.abc import Mapping

from monai_fbw.biometry.issues.template import Interface, Template

_OTHER_DIRECTORY = "Choose another output directory."
_OTHER_DIRECTORY_REMEDIES: Mapping[Interface, str] = {"cli": "Choose another --out directory."}

TEMPLATES = (
    # Corrections files
    Template("corrections_unreadable", "Cannot use the corrections in {file!r}. {reason}"),
    Template("corrections_not_opened", "{reason}."),
    Template("corrections_too_large", "The file is larger than {max_megabytes} MB."),
    Template("corrections_not_json", "The file is not JSON."),
    Template("corrections_wrong_kind", "The file was not saved by a report's Save corrections button."),
    Template(
        "corrections_wrong_version",
        "The format version is {version!r}, and this release reads versions {supported_versions:and}.",
    ),
    Template("corrections_malformed", "A key is missing, unknown or of the wrong type."),
    Template("corrections_invalid_points", "{name} needs two points, each with x and y in pixels."),
    Template("corrections_points_too_close", "The ends of {name} are under {min_distance_px} pixels apart."),
    Template("corrections_wrong_calipers", "The calipers {calipers:and} are not those of one {plane}."),
    Template(
        "corrections_implausible_scale",
        "No ultrasound image has {mm_per_px:.3g} mm per pixel.",
        "Enter the distance in millimetres.",
    ),
    # Applying corrections
    Template(
        "corrections_unmatched",
        "The corrections match no image in this run.",
        "Use the files that they were made for.",
    ),
    Template(
        "correction_unmatched",
        "The corrections for {file!r} match no image in this run.",
        "Use the files that the report was made from.",
    ),
    Template("left_out", "Left out by a person."),
    Template("calipers_incomplete", "There is no caliper for {missing:and}.", "Place the calipers in the report."),
    Template(
        "calipers_not_perpendicular",
        "The {calipers:and} calipers are too close to parallel to describe an ellipse.",
        "Place them at right angles to each other.",
    ),
    Template(
        "corrections_retained",
        "Corrections retained from the previous report in this directory, and applied: {count}.",
        "To withdraw one, press Back to automatic on its image.",
    ),
    Template(
        "corrections_not_applied",
        "Corrections of a previous report in this directory that match no image of this run: {count}.",
        "They remain in applied-corrections.json.",
    ),
    Template("dates_corrected", "A person entered this exam's dates."),
    # The output directory
    Template("output_not_writable", "{path} cannot be written: {reason}.", "", _OTHER_DIRECTORY_REMEDIES),
    Template(
        "output_foreign_file",
        "{path} was not written by fbw, so it is not replaced.",
        _OTHER_DIRECTORY,
        _OTHER_DIRECTORY_REMEDIES,
    ),
    Template(
        "report_would_lose_files",
        "{file} does not exist, and the report in {path} has files that this run lacks, so it is not replaced.",
        "Correct the path or omit it.",
    ),
    Template("output_locked", "Another run is writing to {path}.", "Wait for it, or choose another output directory."),
    Template("dicom_reports_failed", "{failures:sentences}"),
    Template("dicom_report_failed", "No DICOM report for {exam!r}: {reason}"),
    Template("reason_withheld", "The reason is in result.json, since it may contain a name."),
    # Arguments
    Template("masks_without_output", "Masks need an output directory.", "", {"cli": "Pass --out.", "api": "Pass out."}),
    Template("inputs_missing", "The inputs must be either files, directories and manifests, or arrays."),
    Template(
        "weight_inputs_missing",
        "Provide either the biometry in millimetres (AC with FL, HC or both) or a DICOM report.",
    ),
    Template(
        "bpd_convention_with_report",
        "The BPD convention applies to a typed BPD, not to a report.",
        "Type the report's biometry to choose it.",
    ),
)
