"""Issues of labelled data sets and of their evaluation."""

from monai_fbw.biometry.issues.template import Template

TEMPLATES = (
    Template("length_not_positive", "{value!r} is not a length.", "Leave the cell blank if there is none."),
    Template("caliper_incomplete", "It is blank, but the rest of its caliper is given."),
    Template("caliper_without_length", "Both ends of the caliper are the same point."),
    Template("invalid_frame_index", "{value!r} is not a frame index, which is a whole number from 0."),
    Template("mask_unreadable", "The mask cannot be used. {reason}"),
    Template("mask_size_mismatch", "It is {mask_size} (width x height x frames), but its image is {image_size}."),
    Template(
        "mask_plane_unknown",
        "Its values are not those of a label map ({values}), so its plane is unknown.",
        "Name the plane in the column plane, or in a datalist's labels.",
    ),
    Template("mask_without_shape", "The mask has no region to which the {plane} can be fitted."),
    Template("invalid_datalist", "{file} is not a datalist: {reason}."),
    Template(
        "dataset_layout_unknown",
        "{directory} has neither the layout of HC18 nor that of ACOUSLIC-AI.",
        "Name a label table or a datalist.",
    ),
    Template("split_not_found", "No row is in the split {split!r}. The splits are: {splits}."),
    Template("part_not_found", "No row is in the part {part!r}. The parts are {parts:and}."),
    Template("wrong_plane", "It is labelled as {labelled}, but was measured as {measured}."),
    Template("no_abdomen_found", "No frame of the exam gave an AC."),
    Template(
        "nothing_to_score",
        "There is nothing to score: no readable image has a plane, a length, calipers or a mask.",
        "Check the table's column names.",
    ),
    Template(
        "no_sweep_to_score",
        "There is nothing to score: no readable frame has an AC, an abdomen's outline or another plane.",
        "Check the table's column names.",
    ),
)
