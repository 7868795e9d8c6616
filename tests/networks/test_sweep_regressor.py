import math

import pytest
import torch

from monai_fbw.networks.pgar import PGAR
from monai_fbw.networks.rafc import compute_diversity
from monai_fbw.networks.sweep_regressor import SweepBatch, SweepRegressor


def create_loop(frames, size=8):
    return torch.randn(frames, size), torch.rand(frames)


def build_random_regressor(size=8, **settings):
    """With a head that is not zero, so that the input shows in the output."""
    torch.manual_seed(0)
    network = SweepRegressor(size, **{"hidden_size": 16, "keep": 4, "window": 4, **settings})
    torch.nn.init.normal_(network.head[-1].weight)
    return network


def test_compute_diversity_uses_nearest_other_frame_in_window():
    angles = torch.tensor([0.0, 0, 60, 150, 0]).deg2rad()
    features = torch.stack([angles.cos(), angles.sin()], dim=1)[None]
    scores = compute_diversity(features, torch.ones(1, 5, dtype=torch.bool), window=2)
    assert scores[0].tolist() == pytest.approx([0, 0, 0.5, 1, 1 + math.sqrt(3) / 2], abs=1e-6)


def test_compute_diversity_ignores_masked_frames():
    assert compute_diversity(torch.ones(1, 2, 4), torch.tensor([[True, False]]), window=10)[0, 0] == 1


@pytest.mark.parametrize(("pooling", "rafc"), [("pgar", True), ("pgar", False), ("attention", False), ("mean", False)])
@pytest.mark.parametrize("training", [True, False])
def test_regressor_output_is_independent_of_padding(pooling, rafc, training):
    network = build_random_regressor(pooling=pooling, rafc=rafc).train(training)
    short, long = [create_loop(1), create_loop(3), create_loop(6)], [create_loop(12) for _ in range(6)]
    both = SweepBatch.from_exams([short, long], [1, 1])
    both.features[~both.mask], both.confidence[~both.mask] = 50.0, 1.0
    with torch.set_grad_enabled(training):
        alone, together = network(SweepBatch.from_exams([short], [1])), network(both)
    assert together[0].item() == pytest.approx(alone.item(), abs=1e-5)
    assert together[1].item() != pytest.approx(alone.item(), abs=1e-3)


def test_regressor_pools_six_times_l_features():
    network, feature_counts = build_random_regressor(keep=50, window=10), []
    network.pooling.register_forward_pre_hook(lambda _, inputs: feature_counts.append(inputs[2].sum().item()))
    network(SweepBatch.from_exams([[create_loop(100) for _ in range(6)]], [1]))
    assert feature_counts == [300]


def test_pgar_is_invariant_to_repeated_frames():
    pool, features, scores = PGAR(8), torch.randn(1, 5, 8), torch.rand(1, 5)
    once = pool(features, scores, torch.ones(1, 5, dtype=torch.bool))
    thrice = pool(features.repeat(1, 3, 1), scores.repeat(1, 3), torch.ones(1, 15, dtype=torch.bool))
    torch.testing.assert_close(once, thrice)


@pytest.mark.slow
def test_rafc_learns_to_select_informative_frames():
    """Two frames of twelve hold the answer. Nothing but the prior carries a gradient to the selection."""
    torch.manual_seed(0)
    network = SweepRegressor(4, hidden_size=16, keep=3, window=4)
    # Attention could copy the answer into every frame, and any selection would then do.
    for parameter in network.rafc.transformer.self_attn.out_proj.parameters():
        parameter.requires_grad_(False).zero_()

    def create_batch(exams):
        features, truth, is_informative = (
            torch.randn(exams, 12, 4),
            torch.randn(exams),
            torch.rand(exams, 12).argsort() < 2,
        )
        features[..., 0] = 2.0 * is_informative
        features[..., 1] = torch.where(is_informative, truth[:, None], features[..., 1])
        return (
            SweepBatch.from_exams([[(exam, torch.zeros(12))] for exam in features], [1] * exams),
            truth,
            is_informative,
        )

    def compute_recall():
        sweeps, _, is_informative = create_batch(200)
        scores = []
        hook = network.rafc.gate.register_forward_hook(lambda _, __, output: scores.append(output[..., 0]))
        network(sweeps)
        hook.remove()
        indices = scores[0].topk(3).indices
        return is_informative.gather(1, indices).sum().item() / is_informative.sum().item()

    before, optimizer = compute_recall(), torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(200):
        sweeps, truth, _ = create_batch(32)
        optimizer.zero_grad()
        (network(sweeps) - truth).abs().mean().backward()
        optimizer.step()
    assert before < 0.6
    assert compute_recall() > 0.9


def test_untrained_residual_regressor_returns_measured_weight():
    network = SweepRegressor(8, hidden_size=16)
    assert network(SweepBatch.from_exams([[create_loop(5)]], [3100])).exp().item() == pytest.approx(3100)


def test_clip_network_convolves_no_padding():
    network = build_random_regressor(16 * 16, pooling="video", rafc=False).eval()
    short, long = [create_loop(3, 256)], [create_loop(6, 256), create_loop(3, 256)]
    alone, together = (
        network(SweepBatch.from_exams([short], [1])),
        network(SweepBatch.from_exams([short, long], [1, 1])),
    )
    assert together[0].item() == pytest.approx(alone.item(), rel=1e-4)
