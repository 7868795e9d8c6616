"""The bundles' pipelines. Every interface builds its own from the bundle's `inference.yaml`."""

from monai_fbw.pipelines.loading import load_pipeline

__all__ = ["load_pipeline"]
