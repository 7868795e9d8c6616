"""Anatomy-guided frame selection (equations 3 and 4), and the selections that it is compared with.

Each function returns indices in time order, as equation 7's window requires, and every index of a short loop.
"""

from __future__ import annotations

import torch

#: A frame with a lower score does not count toward its best concept's quota.
_MIN_QUOTA_SCORE = 0.2


def select_anatomy_frames(scores: torch.Tensor, count: int, quota_fraction: float = 0.5) -> torch.Tensor:
    """Select the `count` most confident frames, from `scores` of shape (frames, concepts).

    `quota_fraction` of `count` is first divided equally among the concepts, so that the frames are not all heads. An
    unfilled quota goes to the other concepts. With 0 this is the paper's plain top K.
    """
    confidence, concept = scores.max(dim=1)
    order = confidence.argsort(descending=True, stable=True)
    quota = max(int(quota_fraction * count / scores.shape[1]), 1) if quota_fraction else 0
    membership = torch.nn.functional.one_hot(concept[order], scores.shape[1])
    reserved = ((membership.cumsum(dim=0) * membership).sum(dim=1) <= quota) & (confidence[order] >= _MIN_QUOTA_SCORE)
    return torch.cat([order[reserved], order[~reserved]])[:count].sort().values


def select_uniform_frames(frame_count: int, count: int) -> torch.Tensor:
    """Select the middle frame of each of `count` equal intervals."""
    count = min(count, frame_count)
    return (2 * torch.arange(count) + 1) * frame_count // (2 * count)


def select_cluster_frames(features: torch.Tensor, count: int, max_iterations: int = 20) -> torch.Tensor:
    """Select, as SelectGA does, the frame nearest the centre of each of `count` k-means clusters."""
    # Farthest-point initialisation, so that a brief view gets its own cluster.
    distances, initial_indices = torch.cdist(features, features), [len(features) // 2]
    while len(initial_indices) < min(count, len(features)):
        initial_indices.append(int(distances[initial_indices].amin(dim=0).argmax()))
    centres = features[initial_indices]
    for _ in range(max_iterations):
        nearest = torch.cdist(features, centres).argmin(dim=1)
        updated_centres = centres.scatter_reduce(
            0, nearest[:, None].expand_as(features), features, "mean", include_self=False
        )
        if torch.equal(updated_centres, centres):
            break
        centres = updated_centres
    return torch.cdist(centres, features).argmin(dim=1).unique()
