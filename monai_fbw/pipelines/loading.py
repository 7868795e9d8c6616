"""Building a pipeline from its bundle's `inference.yaml`."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError

PLANE_BUNDLE, SWEEP_BUNDLE = "standard_plane_biometry", "blind_sweep_weight"


def get_bundle_root(bundle: str) -> Path:
    """Return the directory of an installed bundle."""
    return Path(str(resources.files("monai_fbw.bundles"))) / bundle


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Importing MONAI creates many long-lived objects, which the collector would traverse many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def load_pipeline(bundle: str, *overlays: str, **overrides: Any) -> Any:
    """Build the `pipeline` of an installed bundle's `inference.yaml`.

    Args:
        overlays: Config files in the bundle's `configs/`, applied in order.
        overrides: Values for config ids.

    Raises:
        KeyError: An override names no config id.
        UsageError, InputError: A weights file or checkpoint cannot be used.
    """
    from monai.bundle import ConfigParser

    parser = ConfigParser()
    parser.read_config([str(get_bundle_root(bundle) / "configs" / name) for name in ("inference.yaml", *overlays)])
    for name, value in ({"bundle_root": str(get_bundle_root(bundle))} | overrides).items():
        if name not in parser:
            raise KeyError(f"{bundle}'s inference.yaml has no id {name!r}")
        # A Path is never taken for an expression, as a file name that starts with "$" would be.
        parser[name] = Path(value) if name in ("weights", "edge_weights", "model") and value is not None else value
    try:
        return parser.get_parsed_content("pipeline")
    except RuntimeError as error:  # MONAI wraps any exception of a component
        cause: BaseException | None = error
        while cause and not isinstance(cause, InputError | UsageError):
            cause = cause.__cause__
        raise cause or error from None


def get_cached_pipeline(bundle: str, **files: str | PathLike[str] | None) -> Any:
    """Return `load_pipeline` with the config ids of `files` that are not None. It is rebuilt if a file changes."""
    paths = {name: Path(path).resolve() for name, path in files.items() if path is not None}
    for name, path in paths.items():
        if not path.is_file():
            raise UsageError(Issue("weights_not_found", name=name, file=str(files[name])))
    return _build_pipeline(bundle, tuple((name, path, path.stat().st_mtime_ns) for name, path in paths.items()))


@lru_cache(maxsize=4)
def _build_pipeline(bundle: str, files: tuple[tuple[str, Path, int], ...]) -> Any:
    return load_pipeline(bundle, **{name: path for name, path, _ in files})
