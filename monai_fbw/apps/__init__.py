"""The `fbw` command, MONAI Label and MONAI Deploy."""
