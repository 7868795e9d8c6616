"""Issues of an image's scale. A pane's problem is always `no_scale`; the other codes are its `reason`."""

from collections.abc import Mapping

from monai_fbw.biometry.issues.template import Interface, Template

#: The reasons for which the pixels may not be square, by an unknown ratio.
UNKNOWN_ASPECT_CODES = frozenset({"resized_unevenly", "video_raster", "aspect_unverified"})
#: The reasons for which one known distance does not give the scale of the full image.
DISTORTION_CODES = UNKNOWN_ASPECT_CODES | {"oblique_photograph"}

_USE_ORIGINAL = "Use the scanner's original export"
_REPORT_REMEDY = f"{_USE_ORIGINAL}, or set the scale on the image."
_MANIFEST_REMEDY = f"{_USE_ORIGINAL}, or give the true scale in a manifest's mm_per_px column."
_OVERRIDE_REMEDIES: Mapping[Interface, str] = {
    "cli": _MANIFEST_REMEDY,
    "api": _MANIFEST_REMEDY,
    "bundle": _MANIFEST_REMEDY,
    "page": _REPORT_REMEDY,
}


def _create_conflict_template(code: str, message: str) -> Template:
    """Return the template of a reason that only a manifest's scale or a correction overrides."""
    return Template(code, message, f"{_USE_ORIGINAL}.", _OVERRIDE_REMEDIES)


TEMPLATES = (
    Template("no_scale", "No scale. {reason}"),
    Template(
        "scale_not_found",
        "The file has no pixel spacing and no readable ruler.",
        "Provide the pixel spacing, or use the scanner's DICOM export.",
        {
            "cli": "Pass --mm-per-px, or use a manifest.",
            "api": "Pass mm_per_px, or use a manifest.",
            "bundle": "Set mm_per_px, or use a manifest.",
            "label": "Set mm_per_px in the request's params.",
            "deploy": "Export the study with its ultrasound region calibration.",
            "page": "Set the scale on the image.",
        },
    ),
    Template(
        "given_scale_conflict",
        "The given scale is {given} mm per pixel, but the file's {source} gives {measured}.",
        "Omit the given scale.",
        {
            "cli": "Omit --mm-per-px, or give the true scale in a manifest's mm_per_px column.",
            "api": "Omit mm_per_px, or give the true scale in a manifest's mm_per_px column.",
        },
    ),
    Template(
        "given_aspect_conflict",
        "The given scale is {given} mm per pixel, but the file's pixels are {pixel_aspect:.3g} times as tall as wide.",
        "Give a pixel's width and height.",
        {"cli": "Give a pixel's width and height, as in --mm-per-px 0.28x0.22."},
    ),
    Template(
        "depths_differ",
        "The loops were taken at depth settings {difference:.0%} apart, so one given scale cannot hold for all.",
        "Give each loop's scale in a manifest's mm_per_px column.",
    ),
    _create_conflict_template(
        "region_displaced",
        "The scan area is not where its DICOM region ({spacing} mm per pixel) puts it, as if it was resized.",
    ),
    Template(
        "scale_out_of_range",
        "No ultrasound image has {spacing} mm per pixel; 0.05 to 0.5 is usual.",
        "Check the unit.",
    ),
    Template("not_2d_image", "The image is an M-mode or Doppler trace.", "Use a 2D image."),
    _create_conflict_template("regions_conflict", "Two DICOM regions cover the image at different scales."),
    _create_conflict_template(
        "region_exceeds_image",
        "The DICOM region ({spacing} mm per pixel) exceeds the image, which was resized or cropped after export.",
    ),
    _create_conflict_template(
        "image_exceeds_region",
        "The scan area exceeds its DICOM region ({spacing} mm per pixel), as if it was enlarged after export.",
    ),
    _create_conflict_template(
        "ruler_conflict", "The file's {source} gives {spacing} mm per pixel, but its ruler gives {measured}."
    ),
    _create_conflict_template(
        "tick_spacing_conflict",
        "The file's {source} gives {spacing} mm per pixel, which puts the ticks of the {orientation} ruler "
        "{step_mm:.2f} mm apart, as if the image was resized.",
    ),
    _create_conflict_template("rulers_conflict", "Two rulers beside the image give different scales."),
    _create_conflict_template("resized_unevenly", "The image was resized unevenly, as the {evidence} shows."),
    _create_conflict_template(
        "video_raster",
        "The image is a {width} x {height} video frame, whose pixels have an unknown, non-square shape.",
    ),
    _create_conflict_template(
        "aspect_unverified",
        "The image appears to have been resized, and nothing on it shows that its proportions were preserved.",
    ),
    Template(
        "oblique_photograph",
        "The image is a photograph of a screen that was not taken squarely, so its scale varies across it.",
        f"{_USE_ORIGINAL}.",
    ),
)
