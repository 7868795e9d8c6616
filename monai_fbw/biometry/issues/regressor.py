"""Issues of the sweep regressor (its checkpoints, cohorts and estimates) and of training runs."""

from monai_fbw.biometry.issues.template import Template

_CHECKPOINT_TEMPLATES = (
    Template(
        "not_regressor_checkpoint",
        "{file} is not a sweep regressor checkpoint.",
        "Use the model.pt that training the sweep bundle wrote.",
    ),
    Template(
        "regressor_format_unsupported",
        "{file} has checkpoint format {version}, and this release reads formats up to {max_version}.",
        "Upgrade monai_fbw.",
    ),
    Template("regressor_checkpoint_corrupt", "{file} is corrupt: its fields are incomplete or inconsistent."),
    Template(
        "regressor_encoder_mismatch",
        "{file} was trained with other {encoder} encoder weights.",
        "Use those weights, or train the regressor again.",
    ),
    Template(
        "regressor_plane_weights_missing",
        "{file} was trained with plane weights that neither it nor this release contains.",
        "Train the regressor again.",
    ),
    Template(
        "residual_weights_mismatch",
        "{file} is a residual regressor, which corrects the measurements of its own plane weights. {weights} holds "
        "other weights.",
        "Specify no plane weights.",
        {"cli": "Omit --weights."},
    ),
    Template("encoder_weights_not_found", "The encoder weights {file} do not exist."),
    Template(
        "encoder_download_failed",
        "The encoder weights are not available from {repository} on Hugging Face ({error_type}).",
        "Download {file} and set encoder_weights to its path.",
    ),
    Template("encoder_weights_invalid", "{file} holds no {encoder} weights: {key} is missing or has another shape."),
    Template(
        "prompts_invalid",
        "{file} is not a valid prompts file: {cause}.",
        'Write JSON of the form {{"abdomen": ["a prompt", "another prompt"], ...}}.',
    ),
)
_ESTIMATE_TEMPLATES = (
    Template("regressor_loop_excluded", "The regressor excluded a file. {reason}"),
    Template("loop_unreadable", "It cannot be read."),
    Template("loop_is_still", "It is a still image, not a sweep."),
    Template("loop_frame_size_varies", "Its frames differ in size, so it is not a sweep."),
    Template("loop_split_screen", "It shows a split screen, and the regressor needs one scan area per frame."),
    Template("loop_scale_varies", "Its depth setting changes within the loop, so it has no single scale."),
    Template("regressor_refused", "No weight from the regressor. {reason}"),
    Template("regressor_no_loops", "None of the sweeps can be used."),
    Template("regressor_simulated", "The model was trained on simulated sweeps, and these are not simulated."),
    Template("regressor_multiple_fetuses", "The sweeps of a multiple pregnancy mix the frames of its fetuses."),
    Template("regressor_no_abdomen", "No fetal abdomen was measured in these sweeps."),
    Template("regressor_biometry_rejected", "The biometry measured in these sweeps gives no EFW."),
    Template("residual_without_efw", "The model corrects the measured EFW, and there is none."),
    Template(
        "regressor_fetus_out_of_range",
        "The model was trained on {min_g:.0f} to {max_g:.0f} g, and the measured EFW is outside that range.",
    ),
    Template("regressor_output_out_of_range", "The model's output is far outside the range of its training weights."),
    Template("regressor_without_efw", "From the formulas: {reason}"),
    Template(
        "regressor_cohort",
        "The regressor estimates birth weight. It was trained on {exam_count} exams, and is valid only for similar "
        "sweeps.",
    ),
    Template(
        "regressor_simulated_cohort",
        "The regressor estimates birth weight. It was trained on {exam_count} simulated exams, and is valid only for "
        "similar sweeps.",
    ),
    Template(
        "regressor_uncalibrated",
        "The regressor's interval is a conservative default, because its cohort was too small to calibrate one.",
    ),
    Template(
        "regressor_loop_count_differs",
        "The regressor was trained on exams of {trained_counts} loops and this exam has {loop_count}, so its interval "
        "may be too narrow.",
    ),
    Template(
        "regressor_disagrees",
        "The regressor disagrees with the measured EFW of {efw_g} g.",
        "Check the sweeps and their scale.",
    ),
)
_COHORT_TEMPLATES = (
    Template("cohort_exam_excluded", "Exam {exam} is excluded. {reason}"),
    Template("cohort_loop_excluded", "Exam {exam}: {file} is excluded. {reason}"),
    Template("cohort_value_missing", "It has no {column}."),
    Template("cohort_values_conflict", "Its files are listed with more than one {column}."),
    Template(
        "birth_weight_out_of_range",
        "Its birth_weight_g is {weight_g:g}, outside {min_g} to {max_g}.",
        "Use grams, with no thousands separator.",
    ),
    Template("cohort_file_shared", "Patients {patients:and} are excluded: each shares a file with another patient."),
    Template("cohort_empty", "{file} has no usable exam. {reasons:sentences}"),
    Template("cohort_split_empty", "The {split} split has no usable exam. {reasons:sentences}"),
    Template("cohort_not_splittable", "The cohort has {pregnancy_count} pregnancies, and needs at least {min_count}."),
    Template("cohort_below_batch_size", "The training split has {exam_count} usable exams, below batch_size={size}."),
    Template("cohort_not_held_out", "The model was trained on every pregnancy of this manifest, so none can test it."),
    Template("cohort_biometry_missing", "The manifest has no {columns:and}."),
    Template("cohort_all_refused", "{method} gave a weight for no exam. {reason}"),
    Template(
        "cohort_folds_inconsistent",
        "The checkpoints of the {fold_count} folds do not hold out each pregnancy of this manifest exactly once.",
        "Train every fold with this manifest and the same folds and split_seed.",
    ),
    Template(
        "test_split_too_small",
        "These figures come from {pregnancy_count} pregnancies. Below {min_count} they are unreliable, and their "
        "bootstrap intervals are too narrow.",
        "Cross-validation tests every pregnancy of a cohort.",
    ),
    Template(
        "validation_split_too_small",
        "The best epoch is selected on {pregnancy_count} validation pregnancies. Below {min_count} the selection and "
        "the validation metrics are mostly noise.",
    ),
    Template("cohort_simulated", "These figures come from simulated sweeps, and do not apply to real ones."),
)
_RUN_TEMPLATES = (
    Template(
        "run_settings_differ",
        "{directory} holds a training run with other values of {names:and}.",
        "Set another output_dir.",
    ),
    Template(
        "run_not_resumable",
        "{directory} holds an earlier training run whose settings cannot be compared with this one's.",
        "Set another output_dir.",
    ),
    Template("training_diverged", "No epoch had a finite validation metric.", "Lower learning_rate."),
)
TEMPLATES = (*_CHECKPOINT_TEMPLATES, *_ESTIMATE_TEMPLATES, *_COHORT_TEMPLATES, *_RUN_TEMPLATES)
