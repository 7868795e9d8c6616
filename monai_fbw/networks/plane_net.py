"""The network that classifies the plane and segments its anatomy."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models.resnet import BasicBlock, ResNet

from monai_fbw.biometry.results import LENGTHS
from monai_fbw.networks.plane_calibration import CALIBRATION_BYTES, CALIBRATION_KEY, discard_stale_calibration
from monai_fbw.networks.serialization import load_network_weights
from monai_fbw.networks.stages import CompiledStages, Stages

#: The segmented anatomy, in channel order.
ANATOMY = tuple(LENGTHS)
#: The classes. The two similar non-standard planes have one each, so that a refusal can name its reason.
CLASSES = (*ANATOMY, "off_plane_head", "off_plane_trunk", "other")
#: The mask channel of each class that shows anatomy.
CHANNEL = {"head": 0, "off_plane_head": 0, "abdomen": 1, "off_plane_trunk": 1, "femur": 2}
#: Input pixels per output pixel.
STRIDE = 2


def _create_conv_block(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class PlaneNet(nn.Module):
    """A ResNet-18 with a light pyramid decoder and a plane classifier.

    The input has shape (batch, 1, height, width), with intensities in [0, 1] and each side a multiple of 32. The
    output, at half that size, has a mask logit for each of `ANATOMY`. Then come constant channels, since MONAI's tools
    expect one tensor: a logit for each of `CLASSES`, and the logit of an abdomen's plane quality.

    The state dict also holds the weights' calibration; see `get_calibration`.

    Args:
        pretrained: a timm name of ResNet-18 weights on Hugging Face to start the encoder from.
    """

    feature_size = 512

    def __init__(self, pretrained: str | None = None) -> None:
        super().__init__()
        resnet = ResNet(BasicBlock, [2, 2, 2, 2])
        resnet.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
        resnet.fc = nn.Identity()
        if pretrained:
            import timm

            resnet.load_state_dict(
                timm.create_model(pretrained, pretrained=True, in_chans=1, num_classes=0).state_dict()
            )
        self.stages = Stages([
            nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool, resnet.layer1),
            resnet.layer2,
            resnet.layer3,
            resnet.layer4,
        ])  # fmt: skip
        self.top = _create_conv_block(512, 128, 1)
        self.lateral = nn.ModuleList(_create_conv_block(a, b, 1) for a, b in ((256, 128), (128, 96), (64, 48)))
        self.merge = nn.ModuleList(_create_conv_block(a, b, 3) for a, b in ((128, 96), (96, 48), (48, 32)))
        self.masks = nn.Conv2d(32, 4 * len(ANATOMY), 3, padding=1)
        self.classify = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.feature_size, len(CLASSES)))
        self.quality = nn.Linear(self.feature_size, 1)
        nn.init.constant_(self.masks.get_parameter("bias"), -2.0)
        self.register_buffer(CALIBRATION_KEY, torch.zeros(CALIBRATION_BYTES, dtype=torch.uint8))
        self.register_load_state_dict_pre_hook(_complete_state_dict)

    def encode(self, images: torch.Tensor) -> list[torch.Tensor]:
        """Return the feature maps at strides 4 to 32."""
        return self.stages(_standardize_images(images))

    def screen_images(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return approximate class logits (batch, class) and quality logits (batch,), without running the decoder."""
        scores = self.compute_scores(self.stages.approximate_last_map(_standardize_images(images)))
        return scores[:, :-1], scores[:, -1]

    def compute_scores(self, deepest: torch.Tensor) -> torch.Tensor:
        """Return the class logits and then the quality logit, (batch, class + 1), from `encode`'s last map."""
        features = deepest.float().mean(dim=(2, 3))
        return torch.cat([self.classify(features), self.quality(features)], dim=1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.decode(self.encode(images))

    def decode(self, maps: list[torch.Tensor]) -> torch.Tensor:
        """Return the network's output from the result of `encode`."""
        # TorchScript has no starred assignment, no `zip(strict=...)`, and no autocast on a variable device.
        maps = list(maps)
        deepest = maps.pop()
        x = self.top(deepest)
        for lateral, merge in zip(self.lateral, self.merge):  # noqa: B905
            x = merge(F.interpolate(x, scale_factor=2.0) + lateral(maps.pop()))
        if not torch.jit.is_scripting():
            # The last layers stay in full precision: a contour's sub-pixel position is read from them.
            with torch.autocast(x.device.type, enabled=False):
                return self._apply_heads(x, deepest)
        return self._apply_heads(x, deepest)

    def _apply_heads(self, decoded: torch.Tensor, deepest: torch.Tensor) -> torch.Tensor:
        masks = F.pixel_shuffle(self.masks(decoded.float()), 2)
        scores = self.compute_scores(deepest)
        return torch.cat([masks, scores[:, :, None, None].expand(-1, -1, masks.shape[2], masks.shape[3])], dim=1)


def _standardize_images(images: torch.Tensor) -> torch.Tensor:
    """Give each image a mean of 0 and a standard deviation of about 1, which removes most of the scanner's gain."""
    deviation, mean = torch.std_mean(images, dim=(2, 3), keepdim=True)
    return ((images - mean) / (deviation + 0.02)).contiguous(memory_format=torch.channels_last)


def _complete_state_dict(network: nn.Module, state_dict: dict[str, torch.Tensor], prefix: str, *_: object) -> None:
    """Weights without a quality head get a neutral one, and a calibration that is not theirs is discarded."""
    discard_stale_calibration(state_dict, prefix)
    for name, parameter in network.get_submodule("quality").named_parameters():
        state_dict.setdefault(f"{prefix}quality.{name}", torch.zeros_like(parameter))


def split_output(output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Split `PlaneNet`'s output into logits: masks (batch, anatomy, height, width), classes, and quality (batch,)."""
    return output[:, : len(ANATOMY)], output[:, len(ANATOMY) : -1, 0, 0], output[:, -1, 0, 0]


def load_plane_net(network: nn.Module, weights: str | Path, device: torch.device | str) -> nn.Module:
    """Load `weights` into `network`, and apply `optimize_for_inference`."""
    load_network_weights(network, weights)
    return optimize_for_inference(network, device)


def optimize_for_inference(network: nn.Module, device: torch.device | str) -> nn.Module:
    """Freeze `network` in place, with each batch norm folded into the convolution before it, and return it."""
    if isinstance(network, PlaneNet):
        network.stages = CompiledStages(network.stages)
    for parent in network.eval().modules():
        if isinstance(parent, nn.Sequential | BasicBlock):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:  # timm's subclass also activates
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())
    return network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
