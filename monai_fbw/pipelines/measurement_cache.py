"""Automatic measurements on disk, so that an interrupted run resumes and unchanged files are not measured again."""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_fbw.data.discovery import Source
from monai_fbw.errors import InputError
from monai_fbw.io.atomic import write_atomically
from monai_fbw.io.panes import Spacing
from monai_fbw.pipelines.base import MeasuredImages, Pipeline

_DETACHED_HEADER_SUFFIXES = (".mhd", ".nhdr")
_RESULT_MODULES = ("monai_fbw.biometry.", "monai_fbw.geometry.", "monai_fbw.pipelines.base")
_VALUE_CONSTRUCTORS = {
    ("monai_fbw.biometry.issues.issue", "_create_issue"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "scalar"),
}


class MeasurementCache:
    """A `MeasurementStore` with one file per unit of work in `directory`.

    An entry is valid for one release, one set of weights and thresholds, one `mm_per_px`, and unmodified sources.
    A failure to read or write the cache never fails a run.
    """

    def __init__(self, directory: Path, pipeline: Pipeline, mm_per_px: Spacing | None) -> None:
        self._directory = directory
        settings = hashlib.sha256(repr((version("monai_fbw"), mm_per_px)).encode())
        for chunk in _serialize_state(pipeline, set()):
            settings.update(chunk)
        self._settings_hash = settings.hexdigest()
        # The key is computed before measuring, so that a file that changes meanwhile is measured again.
        self._paths: dict[tuple[str, ...], Path] = {}

    def load(self, sources: Sequence[Source]) -> MeasuredImages | None:
        """Return the cached measurements of `sources`, or None."""
        if any(source.scan or source.problem for source in sources):
            return None
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            states = [(source.file, source.mm_per_px, _get_file_state(Path(source.file))) for source in sources]
            path = self._directory / hashlib.sha256(ascii((self._settings_hash, states)).encode()).hexdigest()
            self._paths[tuple(source.file for source in sources)] = path
            measured: MeasuredImages = _ResultUnpickler(io.BytesIO(path.read_bytes())).load()
            return measured
        return None

    def save(self, sources: Sequence[Source], measured: MeasuredImages) -> None:
        """Cache `measured` after a `load` that missed, unless a source was unreadable, which may be transient."""
        path = self._paths.pop(tuple(source.file for source in sources), None)
        if path and all(image.plane for image in measured.images):
            with suppress(InputError):
                write_atomically(path, pickle.dumps(MeasuredImages(measured.images, measured.loops)))


class _ResultUnpickler(pickle.Unpickler):
    """Constructs only result types, since anyone who can write to the cache could otherwise run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _VALUE_CONSTRUCTORS:
            return super().find_class(module, name)
        if module.startswith(_RESULT_MODULES) and is_dataclass(result_type := super().find_class(module, name)):
            return result_type
        raise pickle.UnpicklingError(f"{module}.{name} is not a result type.")


def _get_file_state(path: Path) -> list[tuple[str, int, int, int]]:
    """Return the path, size and change times of every file that a source may read."""
    # An archive member or a pattern of numbered frames is not a path of the file system.
    path = next(candidate for candidate in (path.absolute(), *path.absolute().parents) if candidate.exists())
    files = [path]
    if path.is_dir() or path.suffix.lower() in _DETACHED_HEADER_SUFFIXES:
        directory = path if path.is_dir() else path.parent
        files = sorted(file for file in directory.iterdir() if file.is_file() and not file.name.startswith("."))
    return [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files]


def _serialize_state(value: Any, visited: set[int]) -> Iterator[bytes]:
    """Yield the types, settings and tensors that are reachable from `value`."""
    yield type(value).__qualname__.encode()
    if isinstance(value, str | bytes | int | float | Path | torch.device | torch.dtype):
        yield ascii(value).encode()
    elif isinstance(value, torch.Tensor):
        yield value.detach().to_dense().cpu().float().numpy().tobytes()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, list | tuple):
        for element in value:
            yield from _serialize_state(element, visited)
    elif isinstance(value, Mapping):
        yield from _serialize_state(list(value.items()), visited)
    elif id(value) not in visited and not isinstance(value, type):
        visited.add(id(value))
        state = value.state_dict() if isinstance(value, torch.nn.Module) else getattr(value, "__dict__", None)
        if state:
            yield from _serialize_state(state, visited)
