"""FetalCLIP as a frame encoder: equations 1 to 3 of the blind-sweep paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F

from monai_fbw.errors import UsageError
from monai_fbw.networks.encoders import FrameEncoder, normalise_images, read_encoder_weights
from monai_fbw.networks.prompts import BACKGROUND, PROMPTS, read_prompts

HUB_NAME, HUB_FILE = "numansaeed/fetalclip-model", "FetalCLIP_weights.pt"
ARCHITECTURE: dict[str, Any] = {
    "embed_dim": 768,
    "vision_cfg": {"image_size": 224, "layers": 24, "width": 1024, "patch_size": 14},
    "text_cfg": {"context_length": 117, "vocab_size": 49408, "width": 768, "heads": 12, "layers": 12},
}


class FetalClipEncoder(FrameEncoder):
    """Embeds frames, and scores them against the mean embedding of each concept's prompts.

    Args:
        weights: A file, or a Hugging Face repository that holds `FetalCLIP_weights.pt`.
        prompts: Concepts and their prompts, or a JSON file of them.
        background: Score by the zero-shot probability against a background concept. If False the score is the
            paper's cosine, by which an empty frame still has a best match.
    """

    name = "fetalclip"

    def __init__(
        self,
        weights: str | Path | None = None,
        size: tuple[int, int] = (224, 224),
        download: bool = True,
        prompts: Mapping[str, Sequence[str]] | str | Path = PROMPTS,
        background: bool = True,
    ) -> None:
        import open_clip

        if not isinstance(prompts, Mapping):
            prompts = read_prompts(prompts)
        texts = {concept: list(prompts[concept]) for concept in prompts if concept != BACKGROUND}
        concepts = tuple(texts)
        if background:
            texts[BACKGROUND] = list(prompts.get(BACKGROUND, PROMPTS[BACKGROUND]))
        super().__init__(weights, size, prompts=texts, background=background)
        if self.size != (ARCHITECTURE["vision_cfg"]["image_size"],) * 2:
            raise UsageError(f"window_size must be [224, 224] for FetalCLIP, got {list(size)}.")
        state = read_encoder_weights(weights or HUB_NAME, HUB_FILE, download)
        clip = open_clip.CLIP(**ARCHITECTURE)
        self.load_weights(clip, state)
        self.concepts, self.feature_size = concepts, ARCHITECTURE["embed_dim"]
        self.statistics = (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        self.visual, self.logit_scale = clip.visual, float(clip.logit_scale.exp())
        means = [
            clip.encode_text(open_clip.tokenize(text, clip.context_length), normalize=True).mean(dim=0)
            for text in texts.values()
        ]
        self.register_buffer("embeddings", F.normalize(torch.stack(means), dim=1))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.visual(normalise_images(images, self.statistics)).float()
        # The cosines of two concepts differ by less than bfloat16 resolves.
        with torch.autocast(images.device.type, enabled=False):
            scores = F.normalize(features, dim=1) @ self.get_buffer("embeddings").T
        if self.options["background"]:
            scores = (self.logit_scale * scores).softmax(dim=1)[:, :-1]
        return features, scores
