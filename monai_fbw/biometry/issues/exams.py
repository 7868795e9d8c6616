"""Issues of an exam: grouping, plane selection, biometry, dating and findings."""

from monai_fbw.biometry.issues.template import Template

_ASSIGN_FETUSES = "Assign each image to fetus A or B in the report, or in a manifest's fetus column."
_ASSIGN_ON_PAGE = "Assign each image to fetus A or B, or leave out the images that do not belong."

_GROUPING = (
    Template(
        "dates_for_several_pregnancies",
        "The given {title} applies to one pregnancy, but these files may be of {pregnancy_count}.",
        "Measure them one at a time, or use a manifest with the columns file, patient and {column}.",
    ),
    Template(
        "age_for_several_visits",
        "The given gestational age applies to one visit, but these files are of {visit_count}.",
        "Provide the EDD or the LMP instead.",
        {"cli": "Pass --edd or --lmp instead.", "api": "Pass edd or lmp instead."},
    ),
    Template(
        "manifest_dates_conflict",
        "The manifest gives this exam more than one {column}.",
        "Correct it, or split the exam.",
    ),
    Template("manifest_scales_conflict", "The manifest gives this image two scales.", "Keep one."),
    Template(
        "split_by_file_names",
        "The file names differ by a name, id or date, so the files are {exam_count} exams.",
        "If they show one fetus on one day, give them the same exam in a manifest.",
    ),
    Template(
        "fetus_unassigned",
        "No EFW: the pregnancy has several fetuses, and these images are not assigned to one.",
        _ASSIGN_FETUSES,
        {"page": _ASSIGN_ON_PAGE, "deploy": "Label each image with its fetus on the scanner."},
    ),
    Template(
        "second_fetus",
        "No EFW: the {planes:and} images each come in two sizes, about {difference_percent:.0f}% apart, as with twins, "
        "two patients or two visits.",
        _ASSIGN_FETUSES,
        {"page": _ASSIGN_ON_PAGE, "deploy": "Label each image with its fetus on the scanner."},
    ),
    Template("fetus_unknown", "It is not known which fetus this image shows."),
    Template("multiple_pregnancy", "This is fetus {fetus}. The formulas and charts were made for singletons."),
)

_SELECTION = (
    Template(
        "plane_ambiguous",
        "No EFW: the {plane} images disagree ({length} {min_mm:.1f} to {max_mm:.1f} mm), and neither their confidence "
        "nor the other planes determine which is correct.",
        "Check that they show one fetus, and leave out the wrong ones.",
    ),
    Template("image_disagrees", "It disagrees with another {plane} image.", "Check its calipers."),
    Template("image_not_selected", "Other {plane} images were selected, with {length} {selected_mm:.1f} mm."),
    Template("image_does_not_fit", "Its size does not fit the other planes, so it may not show this fetus's {plane}."),
    Template(
        "alternative_not_selected",
        "Another clear {plane} image has {length} {alternative_mm:.1f} mm; {selected_mm:.1f} mm was selected.",
        "Check both, and leave out the wrong one.",
    ),
    Template(
        "plane_excluded",
        "An uncertain {plane} image ({length} {length_mm:.1f} mm) does not fit the other planes and is not counted.",
        "If it is right, confirm its calipers in the report and ask for a specialist's review.",
    ),
)

_BIOMETRY = (
    Template("invalid_length", "No EFW: {values}. A length is a positive number of millimetres."),
    Template(
        "centimetre_input",
        "No EFW: {lengths:and} may be in centimetres (cm).",
        "Give millimetres: did you mean {suggestions}?",
    ),
    Template("impossible_length", "This {length} is outside the range of any fetus."),
    Template(
        "impossible_ratio",
        "These lengths cannot belong to one fetus: {name} is {ratio:.2f}, outside {low} to {high}.",
    ),
    Template(
        "implausible_biometry",
        "No EFW. {reason}",
        "Check the calipers, the scale and that all images show one fetus; if they are right, ask for a specialist's "
        "review.",
    ),
    Template(
        "implausible_typed_biometry",
        "No EFW. {reason}",
        "Check each length and its unit; if they are right, ask for a specialist's review.",
    ),
    Template(
        "age_outside_formula",
        "The gestational age is outside {low} to {high} weeks, the valid range of {formula}.",
    ),
    Template(
        "length_outside_formula",
        "{length} {length_mm:.4g} mm is outside {low} to {high} mm, the valid range of {formula}.",
    ),
    Template("size_below_formula", "The fetus is too small for {formula}, which is valid from {min_weight_g:g} g."),
    Template("biometry_too_uncertain", "The biometry is too uncertain."),
    Template("no_valid_formula", "No EFW. {reasons:sentences}"),
    Template("no_readable_file", "No EFW: none of the files could be read."),
    Template("missing_planes", "No EFW: every formula needs AC with FL or HC.", "{steps:sentences}"),
    Template("two_planes_only", "This EFW is based on two planes of three.", "{steps:sentences}"),
    Template("add_lengths", "", "Add {lengths:and}.", {"cli": "Add {options:and}.", "api": "Pass {keywords:and}."}),
    Template("scan_planes", "", "Scan the {planes:and} next."),
    Template(
        "sweep_again", "No usable frame of the {planes:or} was found.", "Sweep again, slowly, over the whole uterus."
    ),
    Template(
        "planes_without_scale",
        "There is no scale for the {planes:and}.",
        "Provide the pixel spacing, or set the scale in the report.",
        {
            "cli": "Pass --mm-per-px, or set the scale in the report (--out).",
            "api": "Pass mm_per_px, or set the scale in the report.",
            "page": "Set the scale on the image.",
            "deploy": "Export the study with its ultrasound region calibration.",
        },
    ),
    Template("formula_skipped", "A preferred formula could not be used. {reason}"),
    Template(
        "asymmetric_biometry",
        "The lengths correspond to ages over four weeks apart: {youngest} to {min_weeks:.0f} weeks and {oldest} to "
        "{max_weeks:.0f}.",
        "Check that they are one fetus on one day; if so, its growth is asymmetric.",
    ),
)

_SWEEPS = (
    Template("sweep_efw_at_scan", "An EFW measured from sweeps is the weight on the day of the scan, not at birth."),
    Template(
        "sweep_validation",
        "AC is validated on real passes over the abdomen. Whole sweeps, the head, the femur and the EFW are not.",
    ),
    Template("sweep_not_assessed", "Not assessed: presentation, placenta, amniotic fluid and heartbeat."),
    Template(
        "sweep_no_contact",
        "The probe had no contact in sweep {numbers:and}.",
        "Repeat with more gel, and keep the probe on the skin.",
    ),
    Template(
        "sweep_no_fetus",
        "No fetus was seen in sweep {numbers:and}.",
        "Repeat slowly, nearer the middle of the uterus.",
    ),
)

_DATING = (
    Template(
        "missing_scan_date",
        "No centile: the {source} gives no gestational age without the scan date.",
        "Provide the scan date.",
        {"cli": "Pass --scan-date.", "api": "Pass scan_date."},
    ),
    Template("impossible_age", "No centile: no pregnancy lasts {ga_days:g} days.", "Check the gestational age."),
    Template(
        "impossible_dates",
        "No centile: the {source} and the scan date give a gestational age of {weeks:.0f} weeks.",
        "Check both.",
    ),
    Template(
        "age_differs_from_dates",
        "The stated gestational age, {stated_age}, was used, but the dates give {calendar_age}.",
        "Check which is right.",
    ),
    Template(
        "size_differs_from_dates",
        "The biometry corresponds to {size_age}, but the dates give {calendar_age}.",
        "Check the dates and the scale.",
    ),
    Template("age_outside_chart", "No centile for {formula}: {chart} covers {low}w0d to {high}w0d."),
    Template("formula_without_chart", "No centile for {formula}: no chart was made for this formula."),
    Template("chart_substituted", "{expected_chart} covers {low}w0d to {high}w0d, so {chart} is used, with {formula}."),
    Template("other_chart_applies", "The EFW by {formula}, {grams} g, has centile {centile} on {chart}."),
    Template("formula_substituted", "The biometry does not allow {expected_formula}, so {formula} is used."),
)

_ARGUMENTS = (
    Template(
        "age_unreadable", "Cannot read the gestational age {text!r}.", "Write weeks and days, as in 32w4d or 32+4."
    ),
    Template("age_days_out_of_range", "The gestational age {text!r} has more than 6 days after its weeks."),
    Template(
        "age_ambiguous",
        "The gestational age {text!r} could mean {weeks}w{days}d or decimal weeks, {weeks}w{decimal_days}d.",
        "Write weeks and days.",
    ),
    Template(
        "age_out_of_range",
        "The gestational age {text!r} is not between 4 and 45 weeks.",
        "Write it as in 32w4d or 228d.",
    ),
    Template(
        "date_ambiguous",
        "The date {text!r} is ambiguous: it could be {days:or}.",
        "Write it as YYYY-MM-DD: {dates:or}.",
    ),
    Template("date_unreadable", "Cannot read the date {text!r}.", "Write it as YYYY-MM-DD, as in 2026-03-14."),
    Template("unknown_formula", "Unknown formula {formula!r}.", "Use {choices:or}."),
    Template("unknown_chart", "Unknown chart {chart!r}.", "Use {choices:or}."),
    Template(
        "chart_formula_mismatch",
        "The chart {chart} was made for the formula {chart_formula}, not for {formula}.",
        "Choose that formula, or the chart alone.",
    ),
)

_FINDINGS = (
    Template("efw_below_third_centile", "The EFW is under the 3rd centile on {chart}."),
    Template("ac_below_third_centile", "The AC is under the 3rd centile on {chart}."),
    Template(
        "centile_fall",
        "The {quantity} has fallen by over two quartiles on {chart}: from centile {earlier_centile} at {earlier_age} "
        "to {centile}.",
    ),
    Template("efw_discordance", "The EFW of fetus {smallest} is {percent:.0f}% below that of fetus {largest}."),
)

TEMPLATES = (*_GROUPING, *_SELECTION, *_BIOMETRY, *_SWEEPS, *_DATING, *_ARGUMENTS, *_FINDINGS)

#: The notes that depend on the dates, or on the choice of formula and chart.
DATING_CODES = frozenset(template.code for template in _DATING)
#: The problems of an exam whose images may show more than one fetus.
MULTIPLE_FETUS_CODES = frozenset({"fetus_unassigned", "second_fetus"})
