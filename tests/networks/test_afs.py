import pytest
import torch

from monai_fbw.networks.afs import select_anatomy_frames, select_cluster_frames, select_uniform_frames


def test_select_anatomy_frames_returns_time_order():
    scores = torch.tensor([[0.5], [0.1], [0.7], [0.2], [0.9]])
    assert select_anatomy_frames(scores, 3, quota_fraction=0).tolist() == [0, 2, 4]


def test_select_anatomy_frames_quota_retains_femur_among_heads():
    scores = torch.zeros(30, 3)
    scores[:20, 0], scores[25, 2] = 0.99, 0.4
    assert 25 in select_anatomy_frames(scores, 6)
    assert 25 not in select_anatomy_frames(scores, 6, quota_fraction=0)


def test_select_anatomy_frames_gives_absent_anatomy_no_quota():
    scores = torch.zeros(30, 3)
    scores[:20, 0], scores[20:, 2] = 0.9, 0.05
    assert select_anatomy_frames(scores, 12).max() < 20


def test_select_uniform_frames_returns_interval_centres():
    assert select_uniform_frames(30, 3).tolist() == [5, 15, 25]


def test_select_cluster_frames_returns_central_frame_of_each_cluster():
    features = torch.tensor([0.0, 1, 1.5, 2, 3, 50, 51, 52, 90])[:, None]
    assert select_cluster_frames(features, 3).tolist() == [2, 6, 8]


@pytest.mark.parametrize("seed", range(20))
def test_selection_returns_unique_valid_indices(seed):
    torch.manual_seed(seed)
    frame_count, count = torch.randint(1, 40, (2,)).tolist()
    scores = torch.rand(frame_count, 3)
    for indices in select_anatomy_frames(scores, count), select_uniform_frames(frame_count, count):
        assert len(indices) == min(frame_count, count)
        assert indices.tolist() == sorted(set(indices.tolist()) & set(range(frame_count)))
