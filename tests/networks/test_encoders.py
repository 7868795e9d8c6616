import json
from pathlib import Path

import huggingface_hub
import open_clip
import pytest
import torch
from timm.models.beit import Beit
from torchvision.models import resnet50

from monai_fbw.errors import InputError, UsageError
from monai_fbw.networks import encoders, fetal_clip
from monai_fbw.networks.encoders import PlaneEncoder, build_encoder
from monai_fbw.networks.prompts import PROMPTS, read_prompts
from monai_fbw.networks.sweep_regressor import SweepBatch, SweepRegressor
from monai_fbw.regression.checkpoint import FORMAT_1_PLANE_WEIGHTS


def create_compact_state(build):
    """Weights of a large architecture in a small file: each matrix is a sliding view of one random vector."""
    with torch.device("meta"):
        shapes = {name: value.shape for name, value in build().state_dict().items()}
    noise = 0.02 * torch.randn(60_000, generator=torch.Generator().manual_seed(0))
    return {name: noise.as_strided(shape, [1] * len(shape)) for name, shape in shapes.items()}


@pytest.fixture
def small_clip(monkeypatch, tmp_path):
    """A CLIP with FetalCLIP's interface and far fewer weights, and its file."""
    architecture = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 224, "layers": 1, "width": 64, "patch_size": 56},
        "text_cfg": {"context_length": 117, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1},
    }
    monkeypatch.setattr(fetal_clip, "ARCHITECTURE", architecture)
    torch.manual_seed(0)
    clip = open_clip.CLIP(**architecture).eval()
    torch.save(clip.state_dict(), tmp_path / "FetalCLIP_weights.pt")
    return clip, tmp_path / "FetalCLIP_weights.pt"


@pytest.mark.slow
def test_fetalclip_loads_published_architecture(tmp_path):
    """open_clip's own ViT-L/14, with a context of 117 tokens."""
    config = open_clip.get_model_config("ViT-L-14")
    config["text_cfg"]["context_length"] = 117
    state = create_compact_state(lambda: open_clip.CLIP(**config))
    torch.save(state, tmp_path / "weights.pt")
    encoder = build_encoder("fetalclip", tmp_path / "weights.pt", prompts={"head": ["a head"]}, background=False)
    features, scores = encoder.encode_frames(torch.rand(1, 1, 224, 224))
    assert (features.shape, scores.shape) == ((1, 768), (1, 1))
    assert features.isfinite().all()
    assert torch.equal(encoder.visual.proj, state["visual.proj"])


def test_fetalclip_without_background_returns_open_clip_cosines(small_clip):
    clip, path = small_clip
    images, texts = torch.rand(2, 1, 224, 224), ["a skull", "a brain"]
    _, scores = build_encoder("fetalclip", path, prompts={"head": texts}, background=False)(images)
    mean, deviation = torch.tensor([[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]])
    image_embedding = clip.encode_image((images - mean[:, None, None]) / deviation[:, None, None])
    concept = clip.encode_text(open_clip.tokenize(texts, 117), normalize=True).mean(dim=0)
    torch.testing.assert_close(scores[:, 0], torch.cosine_similarity(image_embedding, concept[None]))


def test_fetalclip_gives_background_frame_no_confident_anatomy(small_clip):
    encoder, empty = build_encoder("fetalclip", small_clip[1]), torch.zeros(1, 1, 224, 224)
    encoder.embeddings[-1] = torch.nn.functional.normalize(encoder(empty)[0])[0]
    scores = encoder(empty)[1]
    assert scores.shape == (1, 9)
    assert scores.max() < 0.05


def test_fetalclip_downloads_from_hub_by_default(small_clip, monkeypatch):
    requests = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *name, **_: requests.append(name) or small_clip[1])
    assert build_encoder("fetalclip").digest == build_encoder("fetalclip", small_clip[1]).digest
    assert requests == [("numansaeed/fetalclip-model", "FetalCLIP_weights.pt")]


def test_build_encoder_reports_failed_download(monkeypatch):
    def raise_os_error(*_, **__):
        raise OSError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_os_error)
    with pytest.raises(InputError, match=r"Download FetalCLIP_weights\.pt"):
        build_encoder("fetalclip")


def test_build_encoder_refuses_incomplete_weights(small_clip):
    clip, path = small_clip
    torch.save({name: value for name, value in clip.state_dict().items() if name != "visual.proj"}, path)
    with pytest.raises(InputError, match=r"visual\.proj is missing"):
        build_encoder("fetalclip", path)


@pytest.mark.parametrize("name", ["plane", "fetalclip", "resnet50", "usfm"])
@pytest.mark.parametrize("file", ["absent.pt", "text.pt", "text.safetensors"])
def test_build_encoder_refuses_missing_or_corrupt_weights(name, file, tmp_path):
    for text in "text.pt", "text.safetensors":
        (tmp_path / text).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=file):
        build_encoder(name, tmp_path / file)


def test_usfm_requires_weights_file():
    with pytest.raises(UsageError, match="encoder_weights"):
        build_encoder("usfm")


@pytest.mark.slow
def test_usfm_features_train_regressor(tmp_path):
    """The file is laid out as BEiT's pretraining saves one: wrapped, with a mask token and no `fc_norm`."""
    state = create_compact_state(lambda: Beit(init_values=0.1, use_abs_pos_emb=False, use_shared_rel_pos_bias=True))
    state = {name.replace("fc_norm", "norm"): value for name, value in state.items()}
    torch.save({"model": {**state, "mask_token": torch.zeros(1, 1, 768)}}, tmp_path / "USFM_latest.pth")
    features, _ = build_encoder("usfm", tmp_path / "USFM_latest.pth").encode_frames(torch.rand(2, 1, 224, 224))
    network = SweepRegressor(768, "mean", rafc=False, hidden_size=8)
    sweeps = SweepBatch.from_exams([[(features, torch.zeros(2))]], [1])
    (network(sweeps) - 8).abs().sum().backward()
    torch.optim.Adam(network.parameters(), 5e-4).step()
    assert network(sweeps).item() > 0


@pytest.mark.slow
def test_resnet50_returns_torchvision_pooled_features(tmp_path):
    network, images = resnet50().eval(), torch.rand(2, 1, 64, 64)
    torch.save(network.state_dict(), tmp_path / "resnet.pt")
    network.fc = torch.nn.Identity()
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    features, _ = build_encoder("resnet50", tmp_path / "resnet.pt")(images)
    torch.testing.assert_close(features, network((images - mean) / deviation), rtol=1e-3, atol=1e-3)


def test_fetalclip_prompts_file_keeps_default_background(small_clip, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"Schädel": ["ein Kopf"]}, ensure_ascii=False), "utf-8-sig")
    encoder = build_encoder("fetalclip", small_clip[1], prompts=tmp_path / "mine.json")
    assert encoder.concepts == ("Schädel",)
    assert encoder.identity["options"]["prompts"]["background"] == PROMPTS["background"]


@pytest.mark.parametrize("text", ["[]", "{}", '{"head": "a head"}', '{"head": []}', '{"background": ["x"]}', "head:"])
def test_read_prompts_refuses_invalid_file(text, tmp_path):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(InputError, match=r"mine\.json"):
        read_prompts(tmp_path / "mine.json")


def test_plane_encoder_digest_ignores_buffers_that_network_initialises(monkeypatch):
    class ExtendedPlaneNet(encoders.PlaneNet):
        def __init__(self):
            super().__init__()
            self.register_buffer("added", torch.ones(3))
            self.register_load_state_dict_pre_hook(lambda net, state, *_: state.setdefault("added", net.added))

    monkeypatch.setattr(encoders, "PlaneNet", ExtendedPlaneNet)
    stored = torch.load(Path(__file__).parents[1] / "training/regressor/regressor-0.1.0.pt", weights_only=True)
    assert PlaneEncoder(FORMAT_1_PLANE_WEIGHTS).digest == stored["encoder"]["identity"]["digest"]
