"""Issues of MONAI Label and MONAI Deploy."""

from monai_fbw.biometry.issues.template import Template

TEMPLATES = (
    # MONAI Label: requests
    Template("label_request_unsupported", "{feature} is not supported by this app."),
    Template("label_parameter_invalid", "The parameter {name} must be {expected}."),
    Template("label_model_unknown", "There is no model {model!r} for this request.", "Use {models:or}."),
    Template("label_image_unknown", "There is no image {image_id!r}.", "GET /datastore/?output=all lists the ids."),
    Template(
        "label_image_id_taken",
        "A different file has the id {image_id!r}.",
        "Rename the volume that you upload, or delete that image first.",
    ),
    Template(
        "upload_names_data_file",
        "{file} is a header that names another data file.",
        "Upload a single file: NIfTI, MHA or NRRD.",
    ),
    Template("label_volume_too_large", "{file} has more than {max_voxel_count:,} pixels in all.", "Split the cine."),
    # MONAI Label: submitted labels
    Template("label_format_unsupported", "A label must be a PNG, NIfTI, NRRD or MHA file."),
    Template(
        "label_value_unknown",
        "The label's value {value:g} is not the head, the abdomen or the femur.",
        "Use 1, 2 and 3, or name the segments head, abdomen and femur in label_info.",
    ),
    Template("label_empty", "Nothing is painted, so the image counts as no standard plane."),
    Template("label_disconnected", "The painted {plane} is in several pieces.", "Join them, or erase all but one."),
    Template(
        "label_shape_not_found",
        "No shape fits the painted {plane}.",
        "Paint the head or the abdomen as an ellipse out to its outer edge, and the femur from end to end.",
    ),
    # MONAI Label: exams and training
    Template(
        "label_exam_unknown",
        "No EFW: the exam's other images are unknown.",
        "If this image's directory holds one exam, set directory_is_exam and run the model again.",
    ),
    Template("label_exam_too_large", "No EFW: the exam has more than {max_image_count} images.", "Use fbw measure."),
    Template("label_training_without_labels", "There is no submitted label to train on."),
    Template(
        "label_training_diverged",
        "Training made the network worse, so the previous weights remain.",
        "Lower learning_rate.",
    ),
    # MONAI Deploy
    Template("no_dicom_study", "The input contains no DICOM study, so there is no report.", "See result.json."),
    Template("deploy_exam_failed", "No image of {exam_id} was measured. {reason}"),
    Template("deploy_interrupted", "The application started and has not finished."),
    Template("deploy_arguments_invalid", "An argument is invalid, or the input does not exist.", "See the log."),
    Template("deploy_workflow_unknown", "The workflow is {workflow!r}, but it must be {workflows:or}."),
    Template(
        "deploy_model_ambiguous",
        "The model path {path!r} holds {file_count} checkpoints.",
        "It must hold one file of plane weights, one sweep regressor, or one of each.",
    ),
)
