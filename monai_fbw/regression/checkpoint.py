"""The regressor's checkpoint file.

Format 2 is a dictionary of plain values and tensors:

- `sweep_regression`: the format version.
- `record`: the fields of `TrainingRecord`.
- `encoder`: the `identity` of the loop encoder, and the file or repository of external encoder `weights`.
- `loop_encoder`, `network`: constructor arguments. `state`: the regressor's state dict.
- `plane_weights`: by digest, each plane network state dict that the encoder and the first pass use.
- `model`: in a residual regressor, the plane state dict that it measures with. Under this key of MONAI's, the
  checkpoint is itself a valid `weights` file for the measuring route.

Format 1 has only the digests of plane weights. Those that shipped with it are kept in `FORMAT_1_PLANE_WEIGHTS`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError
from monai_fbw.networks.encoders import FrameEncoder, PlaneEncoder, build_encoder
from monai_fbw.networks.serialization import read_checkpoint, read_state_dict, save_atomically
from monai_fbw.networks.sweep_regressor import SweepRegressor
from monai_fbw.regression.features import LoopEncoder
from monai_fbw.regression.model import METHOD, SweepModel, TrainingRecord

FORMAT_VERSION = 2
FORMAT_1_PLANE_WEIGHTS = Path(str(files("monai_fbw.bundles"))) / "blind_sweep_weight/models/plane-0.2.0.pt"
FORMAT_1_PLANE_DIGEST = "be7e3cb7bf482733b1efd3db8382edfce59a2cb23665159b41de8169ec508ed8"
_FORMAT_1_RECORD_FIELDS = {"loops": "loop_count_range", "seen": "file_digests", "corrects": "plane_digest"}


def save_model(model: SweepModel, path: Path) -> None:
    """Write `model` atomically, with the plane weights that it needs. Other encoders' weights stay external."""
    loop_encoder = model.loop_encoder
    encoders = (loop_encoder.encoder, loop_encoder.first_pass_encoder)
    plane_weights = {encoder.digest: encoder.saved_state for encoder in encoders if isinstance(encoder, PlaneEncoder)}
    external_weights = None if loop_encoder.encoder.digest in plane_weights else loop_encoder.encoder.weights
    content: dict[str, Any] = {
        METHOD: FORMAT_VERSION,
        "record": asdict(model.record),
        "encoder": {"weights": external_weights, "identity": loop_encoder.identity},
        "loop_encoder": loop_encoder.settings,
        "network": model.network.settings,
        "state": {name: value.cpu() for name, value in model.network.state_dict().items()},
        "plane_weights": plane_weights,
    }
    if model.plane_weights:
        # `torch.save` stores a tensor once, however many keys refer to it.
        shared_state = plane_weights.get(str(model.record.plane_digest))
        content["model"] = shared_state or read_state_dict(model.plane_weights)
    save_atomically(content, path)


def load_model(
    path: str | Path, encoder_weights: str | Path | None = None, device: torch.device | str = "cpu"
) -> SweepModel:
    """Load a checkpoint of any format, without running code from it and without a network call.

    Args:
        encoder_weights: The current location of external encoder weights. By default they are looked for under their
            original name beside the checkpoint, then at their original path.

    Raises:
        InputError: The file is no checkpoint, is corrupt or newer, or its encoder weights are missing or differ.
    """
    path = Path(path)
    with _translate_field_errors(path):
        saved = _read_current_format(path)
        network = SweepRegressor(**saved["network"])
        network.load_state_dict(saved["state"])
        loop_encoder = _build_loop_encoder(saved, path, encoder_weights, device)
        record = TrainingRecord(**saved["record"])
        return SweepModel(network.to(device).eval(), loop_encoder, record, _get_residual_plane_weights(saved, path))


def find_residual_plane_weights(path: str | Path) -> Path | None:
    """Return the weights file that the checkpoint `path` measures with, or None if it is not residual.

    Raises:
        InputError: As `load_model`.
    """
    with _translate_field_errors(Path(path)):
        return _get_residual_plane_weights(_read_current_format(Path(path)), Path(path))


@contextmanager
def _translate_field_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(Issue("regressor_checkpoint_corrupt", file=path)) from error


def _read_current_format(path: Path) -> dict[str, Any]:
    saved = read_checkpoint(path)
    if METHOD not in saved:
        raise InputError(Issue("not_regressor_checkpoint", file=path))
    if saved[METHOD] == 1:
        return _migrate_format_1(saved)
    if saved[METHOD] != FORMAT_VERSION:
        raise InputError(
            Issue("regressor_format_unsupported", file=path, version=saved[METHOD], max_version=FORMAT_VERSION)
        )
    return saved


def _migrate_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    record = {_FORMAT_1_RECORD_FIELDS.get(name, name): value for name, value in saved["record"].items()}
    plane_weights = {FORMAT_1_PLANE_DIGEST: read_checkpoint(FORMAT_1_PLANE_WEIGHTS)}
    return {**saved, METHOD: 2, "record": record, "plane_weights": plane_weights}


def _get_residual_plane_weights(saved: dict[str, Any], path: Path) -> Path | None:
    if (digest := saved["record"]["plane_digest"]) is None:
        return None
    if "model" in saved:
        return path
    if digest == FORMAT_1_PLANE_DIGEST:
        return FORMAT_1_PLANE_WEIGHTS
    raise InputError(Issue("regressor_plane_weights_missing", file=path))


def _build_loop_encoder(
    saved: dict[str, Any], path: Path, encoder_weights: str | Path | None, device: torch.device | str
) -> LoopEncoder:
    identity, plane_weights = saved["encoder"]["identity"], saved["plane_weights"]
    weights = encoder_weights or plane_weights.get(identity["digest"]) or _find_external_weights(saved, path)
    encoder = build_encoder(identity["name"], weights, download=False, **identity["options"])
    if encoder.digest != identity["digest"]:
        raise InputError(Issue("regressor_encoder_mismatch", file=path, encoder=encoder.name))
    first_pass_encoder: FrameEncoder | None = None
    if saved["loop_encoder"]["first_pass"] == "cheap":
        *_, digest = identity["candidates"]
        if digest not in plane_weights:
            raise InputError(Issue("regressor_plane_weights_missing", file=path))
        first_pass_encoder = encoder if digest == encoder.digest else PlaneEncoder(plane_weights[digest])
    loop_encoder = LoopEncoder(encoder, **saved["loop_encoder"], device=device, first_pass_encoder=first_pass_encoder)
    if loop_encoder.identity != identity:
        raise InputError(Issue("regressor_checkpoint_corrupt", file=path))
    return loop_encoder


def _find_external_weights(saved: dict[str, Any], path: Path) -> str | Path | None:
    if (original_source := saved["encoder"]["weights"]) is None:
        return None
    sibling = path.parent / Path(original_source).name
    return sibling if sibling.is_file() and not sibling.samefile(path) else original_source
