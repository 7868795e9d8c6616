"""Frozen encoders that turn a sweep's frames into features, all behind one interface. None runs on random weights."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError, UsageError
from monai_fbw.networks.plane_net import CLASSES, PlaneNet, optimize_for_inference
from monai_fbw.networks.precision import AutocastInferer
from monai_fbw.networks.serialization import read_state_dict

IMAGENET_STATISTICS = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SHIPPED_PLANE_WEIGHTS = Path(str(files("monai_fbw.bundles"))) / "standard_plane_biometry/models/model.pt"
_BATCH_SIZE = 32

type StateDict = Mapping[str, torch.Tensor]


class FrameEncoder(nn.Module):
    """Maps (frames, 1, height, width) grey in [0, 1] to (frames, `feature_size`) and (frames, concepts) scores.

    A score is the confidence that a frame shows one anatomy concept. An encoder may have no concepts.
    """

    name: ClassVar[str]
    feature_size: int
    concepts: tuple[str, ...] = ()

    def __init__(self, weights: str | Path | None, size: tuple[int, int], **options: Any) -> None:
        super().__init__()
        self.size = (int(size[0]), int(size[1]))
        is_file = weights is not None and Path(weights).is_file()
        #: The source of the weights: a file, a Hugging Face repository, or None for the default ones.
        self.weights = str(Path(str(weights)).resolve()) if is_file else weights and str(weights)
        self.options = {"size": self.size, **options}
        self.digest = ""

    @property
    def identity(self) -> dict[str, Any]:
        """Everything that determines the features, as plain values."""
        return {"name": self.name, "digest": self.digest, "options": self.options}

    def load_weights(self, network: nn.Module, state: StateDict) -> dict[str, torch.Tensor]:
        """Load `state` into `network`, freeze it, and set `digest`.

        Returns:
            The tensors of `state` that `network` uses. The digest covers only those, so it does not change when the
            network gains a part that it initialises itself.

        Raises:
            InputError: A tensor that `network` requires is missing or has another shape.
        """
        expected = network.state_dict()
        used = {key: state[key] for key, value in expected.items() if key in state}
        invalid_keys = [key for key, value in used.items() if getattr(value, "shape", None) != expected[key].shape]
        if invalid_keys := invalid_keys or network.load_state_dict(used, strict=False).missing_keys:
            source = self.weights or "The checkpoint"
            raise InputError(Issue("encoder_weights_invalid", file=source, encoder=self.name, key=invalid_keys[0]))
        network.requires_grad_(False).eval()
        self.digest = hash_weights({key: value.to(expected[key].dtype) for key, value in used.items()})
        return used

    @torch.no_grad()
    def encode_frames(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Run `forward` over any number of frames in batches, and return float32 results on the CPU."""
        device = next(self.parameters(), images).device
        outputs = [AutocastInferer()(batch.to(device), self) for batch in images.split(_BATCH_SIZE)]
        features, scores = (torch.cat(column).float().cpu() for column in zip(*outputs, strict=True))
        return features, scores


def hash_weights(state: StateDict) -> str:
    """Return the SHA-256 of the values in key order, floats as float32. Checkpoints store it: it must not change."""
    digest = hashlib.sha256()
    for _, value in sorted(state.items()):
        digest.update((value.float() if value.is_floating_point() else value).cpu().contiguous().numpy().data)
    return digest.hexdigest()


def read_encoder_weights(
    source: str | Path, hub_file: str | None = None, download: bool = True
) -> dict[str, torch.Tensor]:
    """Read the state dict in the file `source` or, given `hub_file`, in that file of the Hugging Face repository.

    Raises:
        InputError: The weights are missing or corrupt, or are not in the local cache and `download` is False.
    """
    path = Path(source)
    if not path.is_file():
        if hub_file is None or path.suffix in (".pt", ".pth", ".bin", ".safetensors"):
            raise InputError(Issue("encoder_weights_not_found", file=source))
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(str(source), hub_file, local_files_only=not download))
        except (OSError, ValueError) as error:
            raise InputError(
                Issue("encoder_download_failed", repository=source, file=hub_file, error_type=type(error).__name__)
            ) from error
    return read_state_dict(path)


def normalise_images(images: torch.Tensor, statistics: tuple[tuple[float, ...], ...]) -> torch.Tensor:
    """Expand grey `images` to three channels, normalised by `statistics`: the channels' means and deviations."""
    mean, deviation = images.new_tensor(statistics)[:, :, None, None]
    return (images - mean) / deviation


class PlaneEncoder(FrameEncoder):
    """The plane network. An off-plane section of the head or trunk still shows size, so it scores half.

    The features are the means of all four stages' maps. At a fixed scale, the mean of an early map is the area that
    its texture covers, which the last stage has partly learned to ignore.

    Args:
        weights: A weights file or a state dict; by default the shipped weights.
    """

    name = "plane"
    feature_size = 64 + 128 + 256 + PlaneNet.feature_size
    concepts = ("head", "abdomen", "femur")

    def __init__(
        self, weights: str | Path | StateDict | None = None, size: tuple[int, int] = (160, 224), download: bool = True
    ):
        super().__init__(None if isinstance(weights, Mapping) else weights, size)
        state = weights if isinstance(weights, Mapping) else read_encoder_weights(weights or SHIPPED_PLANE_WEIGHTS)
        self.network = PlaneNet()
        #: The tensors before the batch norms are folded, which a regressor's checkpoint stores.
        self.saved_state = self.load_weights(self.network, state)
        optimize_for_inference(self.network, "cpu")

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        means = [maps.float().mean(dim=(2, 3)) for maps in self.network.encode(images)]
        probability = dict(zip(CLASSES, self.network.classify(means[-1]).float().softmax(dim=1).T, strict=True))
        head = probability["head"] + probability["off_plane_head"] / 2
        abdomen = probability["abdomen"] + probability["off_plane_trunk"] / 2
        return torch.cat(means, dim=1), torch.stack([head, abdomen, probability["femur"]], dim=1)


class ResNet50Encoder(FrameEncoder):
    """An ImageNet ResNet-50, from a timm repository on Hugging Face or from a file."""

    name = "resnet50"
    feature_size = 2048

    def __init__(self, weights: str | Path | None = None, size: tuple[int, int] = (224, 224), download: bool = True):
        from torchvision.models import resnet50

        super().__init__(weights, size)
        state = read_encoder_weights(weights or "timm/resnet50.a1_in1k", "model.safetensors", download)
        self.network = resnet50()
        self.network.fc = nn.Identity()
        self.load_weights(self.network, state)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.network(normalise_images(images, IMAGENET_STATISTICS)), images.new_zeros(len(images), 0)


class UsfmEncoder(FrameEncoder):
    """USFM, a BEiT-B/16 with one shared table of relative positions. The features are its mean patch token."""

    name = "usfm"
    feature_size = 768

    def __init__(self, weights: str | Path | None = None, size: tuple[int, int] = (224, 224), download: bool = True):
        from timm.models.beit import Beit

        super().__init__(weights, size)
        if weights is None:
            raise UsageError("The usfm encoder has no default weights. Set encoder_weights to USFM_latest.pth.")
        state = read_encoder_weights(weights)
        self.network = Beit(
            img_size=self.size, num_classes=0, init_values=0.1, use_abs_pos_emb=False, use_shared_rel_pos_bias=True
        )
        # This norm belongs to a fine-tuned classifier, not to the pretrained encoder.
        self.network.fc_norm = nn.Identity()
        self.load_weights(self.network, state)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.network(normalise_images(images, IMAGENET_STATISTICS)), images.new_zeros(len(images), 0)


class PixelEncoder(FrameEncoder):
    """Returns a square frame's pixels as its features, for a video network that is trained end to end."""

    name = "pixels"

    def __init__(self, weights: None = None, size: tuple[int, int] = (112, 112), download: bool = True):
        super().__init__(None, size)
        if size[0] != size[1]:
            raise UsageError(f"window_size must be square for the pixels encoder, got {list(size)}.")
        self.feature_size = size[0] * size[1]

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return images.flatten(1), images.new_zeros(len(images), 0)


def build_encoder(name: str, weights: str | Path | StateDict | None = None, **options: Any) -> FrameEncoder:
    """Build the encoder `name`. An option that is None keeps its default; `download=False` makes no network call.

    Raises:
        UsageError: `name` is unknown, or an option does not apply to it.
        InputError: The weights are missing, corrupt or those of another network.
    """
    from monai_fbw.networks.fetal_clip import FetalClipEncoder

    encoder_classes: dict[str, Any] = {
        cls.name: cls for cls in (PlaneEncoder, FetalClipEncoder, ResNet50Encoder, UsfmEncoder, PixelEncoder)
    }
    if name not in encoder_classes:
        raise UsageError(f"encoder_name must be one of {', '.join(encoder_classes)}, got {name!r}.")
    options = {key: value for key, value in options.items() if value is not None}
    if name != FetalClipEncoder.name and options.keys() & {"prompts", "background"}:
        raise UsageError(f"prompts and background apply only to the fetalclip encoder, not to {name}.")
    return encoder_classes[name](weights, **options)
