"""An exam as an OB-GYN Ultrasound Procedure Report (PS3.16, TID 5000) in a Comprehensive SR."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import ComprehensiveSRStorage

from monai_fbw.biometry.calipers import get_image_shape
from monai_fbw.biometry.formatting import NOTICE, format_corrections
from monai_fbw.biometry.formulas import get_method_title
from monai_fbw.biometry.growth_charts import CHART_TITLES
from monai_fbw.biometry.issues import get_issue_code
from monai_fbw.biometry.redaction import redact_problem, redact_text
from monai_fbw.biometry.results import ExamResult, ImageResult, Weight
from monai_fbw.geometry.shapes import Ellipse
from monai_fbw.io.sr import codes, content, instances
from monai_fbw.io.sr.codes import DCM, LN, OWN_MANUFACTURER, SCT, UCUM
from monai_fbw.io.sr.content import CONTAINS, CONTEXT, INFERRED_FROM, MODIFIER, PROPERTY, build_dataset

_DEVICE_UID = "2.25.196540372718834215409271355648204317093"
_SECTIONS = ((DCM.FetalBiometry, ("bpd", "ofd", "hc", "ac")), (DCM.FetalLongBones, ("fl",)))


def build_report(exam: ExamResult, sources: Mapping[str, Dataset], predecessors: Sequence[Dataset] = ()) -> Dataset:
    """Return the report, without its UIDs.

    Args:
        exam: The result.
        sources: The exam's DICOM headers by file. The report joins the study of the first.
        predecessors: The reports that it supersedes.
    """
    source = next(iter(sources.values()))
    report = instances.create_instance(source, ComprehensiveSRStorage, "SR", 9001, "Fetal weight (research)")
    sections = [
        content.build_container(section, [*_build_fetus_context(exam), *groups])
        for section, names in _SECTIONS
        if (groups := [_build_biometry_group(exam, name, sources) for name in names if name in exam.biometry_mm])
    ]
    report.update(
        build_dataset(
            ValueType="CONTAINER",
            ConceptNameCodeSequence=content.build_code_sequence(DCM.OBGYNUltrasoundProcedureReport),
            ContinuityOfContent="SEPARATE",
            ContentTemplateSequence=[build_dataset(MappingResource="DCMR", TemplateIdentifier="5000")],
            ContentSequence=[*_build_observer_context(), _build_summary(exam), *sections],
            CodingSchemeIdentificationSequence=[
                build_dataset(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeName=OWN_MANUFACTURER)
            ],
            CompletionFlag="COMPLETE",
            VerificationFlag="UNVERIFIED",
            CurrentRequestedProcedureEvidenceSequence=instances.build_evidence(sources.values()),
            ReferencedPerformedProcedureStepSequence=[],
            PerformedProcedureCodeSequence=[],
        )
    )
    if predecessors:
        report.PredecessorDocumentsSequence = instances.build_evidence(predecessors)
    return report


def describe_corrections(image: ImageResult) -> str | None:
    """Return a sentence on what a person changed in `image`, or None."""
    if "plane" in image.corrected:
        return f"Measured by hand: {format_corrections(image)}."
    return f"Corrected by a person: {format_corrections(image)}." if image.corrected else None


def list_comments(exam: ExamResult) -> Iterator[str]:
    """Yield why there is no EFW, if so; then the exam's notes; then what a person changed.

    No file is named: a file that could not be read may be another patient's.
    """
    if not exam.weights:
        yield exam.problem or "No EFW: no method applies."
        problems = (redact_problem(image, interface=None) for image in exam.images)
        for problem, count in sorted(Counter(filter(None, problems)).items()):
            yield f"{count} {'image' if count == 1 else 'images'} not counted: {problem}"
    yield from (redact_text(note, {}, interface=None) for note in exam.notes)
    corrected = (image for image in exam.images if image.corrected)
    yield from sorted(
        f"{(image.plane or 'unread').capitalize()} image. {describe_corrections(image)}" for image in corrected
    )


def _build_observer_context() -> list[Dataset]:
    """TID 1002 and 1004."""
    return [
        content.build_code_item(CONTEXT, DCM.ObserverType, DCM.Device),
        content.build_uid_item(CONTEXT, DCM.DeviceObserverUID, _DEVICE_UID),
        content.build_text_item(CONTEXT, DCM.DeviceObserverName, OWN_MANUFACTURER),
        content.build_text_item(CONTEXT, DCM.DeviceObserverManufacturer, OWN_MANUFACTURER),
        content.build_text_item(CONTEXT, DCM.DeviceObserverModelName, f"{OWN_MANUFACTURER} {instances.VERSION}"),
    ]


def _build_fetus_context(exam: ExamResult) -> list[Dataset]:
    """TID 1008, which every section of a multiple pregnancy's report needs."""
    return [content.build_text_item(CONTEXT, codes.FETUS_ID, exam.fetus)] if exam.fetus else []


def _build_summary(exam: ExamResult) -> Dataset:
    """TID 5002 and 5003. Only the preferred weight is written: an importer could not tell which of several to take."""
    fetus = [
        *_build_fetus_context(exam),
        *(_build_issue_item(DCM.Comment, comment) for comment in list_comments(exam)),
        *(_build_issue_item(DCM.Finding, finding) for finding in exam.findings),
    ]
    if exam.ga_days is not None:
        fetus.append(content.build_numeric_item(CONTAINS, LN.GestationalAge, exam.ga_days, UCUM.Day))
    if exam.weights:
        fetus += _build_weight_items(exam.weights[0])
    edd = [content.build_date_item(CONTAINS, LN.EDD, exam.edd)] if exam.edd else []
    notice = content.build_text_item(CONTAINS, DCM.Comment, NOTICE)
    return content.build_container(DCM.Summary, [*edd, notice, content.build_container(DCM.FetusSummary, fetus)])


def _build_issue_item(name: Code, text: str) -> Dataset:
    code = get_issue_code(text)
    modifiers = [content.build_text_item(MODIFIER, codes.ISSUE_CODE, code)] if code else []
    return content.build_text_item(CONTAINS, name, text, modifiers)


def _build_weight_items(weight: Weight) -> Iterator[Dataset]:
    low_g, high_g = weight.interval_g
    properties = [
        content.build_numeric_item(
            PROPERTY, SCT.RangeOfUpperMeasurementUncertainty, high_g - weight.grams, codes.GRAMS
        ),
        content.build_numeric_item(PROPERTY, SCT.RangeOfLowerMeasurementUncertainty, weight.grams - low_g, codes.GRAMS),
        content.build_text_item(PROPERTY, DCM.Comment, f"95% interval {low_g} to {high_g} g"),
        _build_equation_item(weight.method, get_method_title(weight.method)),
    ]
    yield content.build_numeric_item(CONTAINS, LN.EstimatedWeight, weight.grams, codes.GRAMS, properties)
    if weight.chart and weight.centile is not None:
        properties = [_build_equation_item(weight.chart, CHART_TITLES.get(weight.chart, weight.chart))]
        if weight.standings and (bound := weight.standings[0].bound):
            comment = f"The EFW lies {bound} this centile, at which the chart ends."
            properties.insert(0, content.build_text_item(PROPERTY, DCM.Comment, comment))
        yield content.build_numeric_item(CONTAINS, LN.EFWPercentileRank, weight.centile, UCUM.Percent, properties)


def _build_equation_item(name: str, title: str) -> Dataset:
    if name in codes.EQUATIONS:
        return content.build_code_item(INFERRED_FROM, DCM.Equation, codes.EQUATIONS[name])
    return content.build_text_item(INFERRED_FROM, DCM.EquationCitation, title)


def _build_biometry_group(exam: ExamResult, name: str, sources: Mapping[str, Dataset]) -> Dataset:
    """TID 5008: the exam's length, followed by the length in each image that counts if there are several."""
    method = []
    if name == "bpd":
        convention = codes.BPD_CONVENTIONS[exam.bpd_convention]
        method.append(content.build_code_item(MODIFIER, SCT.MeasurementMethod, convention))

    def build_length_item(mm: float, derivation: Code, properties: Sequence[Dataset]) -> Dataset:
        children = [*method, content.build_code_item(MODIFIER, DCM.Derivation, derivation), *properties]
        return content.build_numeric_item(CONTAINS, codes.LENGTHS[name], mm, UCUM.Millimeter, children)

    # The order must not depend on the files' names, since the content gives the UIDs.
    images = sorted(
        (image for image in exam.images if not image.problem and name in image.biometry_mm),
        key=lambda image: (
            sources.get(image.file, Dataset()).get("SOPInstanceUID", ""),
            image.frame,
            image.biometry_mm[name],
        ),
    )
    items = [
        build_length_item(image.biometry_mm[name], SCT.Measured, list(_build_source_items(image, name, sources)))
        for image in images
    ]
    if [image.biometry_mm[name] for image in images] != [exam.biometry_mm[name]]:
        # The median of two is their mean, which more importers know.
        is_mean = len(items) == 2
        derivation, status = (codes.MEAN, DCM.MeanValueChosen) if is_mean else (codes.MEDIAN, codes.MEDIAN_CHOSEN)
        selection = content.build_code_item(PROPERTY, DCM.SelectionStatus, status)
        items.insert(0, build_length_item(exam.biometry_mm[name], derivation, [selection]))
    return content.build_container(DCM.BiometryGroup, items)


def _build_source_items(image: ImageResult, name: str, sources: Mapping[str, Dataset]) -> Iterator[Dataset]:
    if description := describe_corrections(image):
        yield content.build_text_item(PROPERTY, DCM.Comment, description)
    if image.file not in sources:
        yield content.build_text_item(PROPERTY, DCM.Comment, "Measured on an image that is not a DICOM instance.")
    elif image.calipers_px and image.scale:
        frame = instances.build_reference(sources[image.file], image.frame)
        if name in image.calipers_px:
            yield content.build_coordinates_item("POLYLINE", image.calipers_px[name], frame)
        elif isinstance(shape := get_image_shape(image), Ellipse):
            yield content.build_coordinates_item("ELLIPSE", shape.axes, frame)
