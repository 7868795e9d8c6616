import numpy as np
import torch

from monai_fbw.io.array_scan import ArrayScan
from monai_fbw.networks.plane_net import CLASSES
from monai_fbw.pipelines.frame_search import FrameSearch

SIZE, SCREENING_SIZE = (64, 64), (32, 32)


class BrightnessNetwork(torch.nn.Linear):
    """Sees a head in a bright frame, and multiplies the brightness by `screening_gain` at the screening size."""

    def __init__(self, screening_gain=1.0):
        super().__init__(1, 1)
        self.screening_gain = screening_gain

    def screen_images(self, images):
        brightness = images.amax(dim=(1, 2, 3)) * (self.screening_gain if images.shape[2:] == SCREENING_SIZE else 1)
        logits = torch.full((len(images), len(CLASSES)), -30.0)
        logits[:, CLASSES.index("head")], logits[:, CLASSES.index("other")] = 20 * (brightness - 0.5), 0
        return logits, torch.zeros(len(images))


def create_search(network, span=8):
    return FrameSearch(network, SIZE, 3, 3, 4, 0.2, second_pass_span=span, screening_size=SCREENING_SIZE)


def create_item(peak_index, peak_intensity):
    """Return a loop of 400 frames whose intensity falls by 6 a frame on each side of its peak."""
    intensities = np.maximum(peak_intensity - 6 * np.abs(np.arange(400) - peak_index), 20).astype(np.uint8)
    return {"file": "loop", "scan": ArrayScan(np.broadcast_to(intensities[:, None, None], (400, 48, 48)).copy())}


def test_frame_search_finds_best_frames_between_screened_ones():
    candidates = create_search(BrightnessNetwork())(create_item(202, 180)).candidates
    assert sorted(candidate.item["frame"] for candidate in candidates) == [201, 202, 203]


def test_plan_second_pass_reads_only_loop_with_best_frames():
    search = create_search(BrightnessNetwork())
    screenings = [search.screen_loop(item)[0] for item in (create_item(100, 170), create_item(202, 200))]
    assert search.plan_second_pass(screenings) == [[], list(range(197, 208))]


def test_frame_search_takes_verdict_from_full_size():
    assert create_search(BrightnessNetwork(screening_gain=0.3))(create_item(200, 200)).loop.verdict == "usable"
