"""Issues of one image or frame: the reasons why its plane is not measured. Also those of a network's weights."""

from monai_fbw.biometry.issues.template import Template

TEMPLATES = (
    Template("not_standard_plane", "This is not a standard plane of the head, abdomen or femur."),
    Template(
        "off_plane_head",
        "This is not the transthalamic plane of the head.",
        "Tilt the probe until the thalami are visible and the cerebellum is not.",
    ),
    Template(
        "off_plane_trunk",
        "This is the chest or a non-standard section of the trunk.",
        "Find the round section with the stomach and the umbilical vein.",
    ),
    Template("outline_not_found", "The outline of the {plane} was not found.", "Acquire a clearer image."),
    Template(
        "low_plane_confidence",
        "This may not be a fetal {plane}.",
        "Acquire a clearer image, or place the calipers in the report.",
    ),
    Template("anatomy_truncated", "The {plane} extends beyond the scan area.", "Centre it, or zoom out."),
    Template(
        "outline_uncertain", "The edge of the {plane} is too faint to place calipers on.", "Acquire a clearer image."
    ),
    Template(
        "weights_not_calibrated",
        "These weights have no calibration for this plane, so cautious thresholds and uncertainties apply.",
        "Calibrate them on validation patients with the bundle's calibrate.yaml.",
    ),
    Template("abdomen_oblique", "This section of the abdomen is oblique."),
    Template(
        "femur_inconsistent",
        "This bone does not fit the other planes, as when it is sliced obliquely.",
        "Check FL on a still.",
    ),
    Template(
        "head_inconsistent",
        "This head is small for the other planes, as when it is sliced off-centre.",
        "Check HC on a still.",
    ),
    Template("frames_disagree", "Equally good frames of the {plane} differ in size, as those of twins would."),
    Template("cine_unsupported", "This network measures only stills.", "Export the frame to measure."),
    Template("frame_out_of_range", "There is no frame with index {frame_index}: the frame count is {frame_count}."),
    Template("single_stack_required", "ACOUSLIC-AI's output is for one stack, but there are {source_count} inputs."),
    Template("checkpoint_unreadable", "{file} cannot be read: {reason}."),
    Template("checkpoint_corrupt", "{file} is corrupt, or is not a PyTorch file of named tensors."),
    Template("weights_mismatch", "{file} holds no weights of this network.", "Use the model.pt that training wrote."),
    Template("weights_not_found", "The {name} file {file} does not exist."),
)
