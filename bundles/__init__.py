"""The bundles, which the wheel carries as `monai_fbw.bundles`."""
