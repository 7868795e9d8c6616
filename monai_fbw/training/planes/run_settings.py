"""What identifies a training run, and where it is written."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai_fbw.data.annotations import Label
from monai_fbw.pipelines.loading import PLANE_BUNDLE
from monai_fbw.training.planes.examples import convert_to_labels


def hash_labels(*parts: Sequence[Label | Mapping[str, Any]]) -> str:
    """Return a hash of the annotations and of each image's name and size, which survives moving the data set."""
    digest = hashlib.sha256()
    for part in parts:
        for label in convert_to_labels(part):
            size = label.path.stat().st_size if label.path.exists() else None
            digest.update(repr((replace(label, path=Path(label.path.name)), size)).encode())
        digest.update(b"\n")
    return digest.hexdigest()


def hash_file(path: str | Path | None) -> str | None:
    """Return the SHA-256 of a file, or None for no path."""
    return None if path is None else hashlib.sha256(Path(path).read_bytes()).hexdigest()


def find_bundle_weights(bundle_root: str | Path | None) -> Path | None:
    """Return a bundle's `models/model.pt` if it exists. MONAI Label's own default is the shortest name there."""
    weights = Path(bundle_root, "models", "model.pt") if bundle_root else None
    return weights if weights and weights.exists() else None


def get_output_directory(bundle_root: str | Path | None, labels_hash: str) -> str:
    """Return the default `output_dir`. A host sets `bundle_root` and trains again whenever its labels change."""
    if bundle_root is None:
        return f"runs/{PLANE_BUNDLE}"
    weights_hash = hash_file(find_bundle_weights(bundle_root))
    return str(Path(bundle_root, "runs", hashlib.sha256(f"{labels_hash}{weights_hash}".encode()).hexdigest()[:12]))
