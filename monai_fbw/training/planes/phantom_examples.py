"""Phantom slices as training examples. Unlike stored planes, they include the poor slices of a blind sweep."""

from __future__ import annotations

import operator
from collections import Counter
from functools import partial

import numpy as np
from numpy.random import Generator

from monai_fbw.geometry.shapes import Ellipse, Line, Shape
from monai_fbw.networks.plane_net import ANATOMY, CLASSES
from monai_fbw.simulation.phantom import Body, Fetus, build_body_without_fetus, make_rotation
from monai_fbw.simulation.probe import Probe
from monai_fbw.simulation.slicing import SlicePlane, make_standard_slice
from monai_fbw.simulation.sweeps import Pregnancy
from monai_fbw.training.planes.examples import Example
from monai_fbw.training.planes.workers import map_in_processes

_WIDTH, _HEIGHT = 560, 420
_CHUNK_SIZE = 20


def generate_phantom_examples(count_per_class: int, short_bone_count: int, num_workers: int = 0) -> list[Example]:
    """Return `count_per_class` slices of each class, and `short_bone_count` slices of bones that are no full femur.

    The result does not depend on `num_workers`.
    """
    jobs = [
        partial(generate, min(_CHUNK_SIZE, count - start), seed)
        for generate, count in ((_generate_class_examples, count_per_class), (_generate_short_bones, short_bone_count))
        for seed, start in enumerate(range(0, count, _CHUNK_SIZE))
    ]
    chunks = map_in_processes(operator.call, jobs, num_workers, "Simulating")
    return [example for chunk in chunks for example in chunk]


def _generate_class_examples(count_per_class: int, seed: int) -> list[Example]:
    """Return slices of each class from sweeps, from aimed images, and from bodies with no fetus."""
    rng = np.random.default_rng([seed, 2021])  # distinct from the seeds of cohorts and tests
    examples: list[Example] = []
    counts: Counter[str] = Counter()
    for _ in range(count_per_class // 2):
        body, probe = build_body_without_fetus(rng), Probe.random(rng, _WIDTH, _HEIGHT, rng.uniform(70, 170))
        plane = SlicePlane(np.array([0, -rng.uniform(40, 80), 0]), np.eye(3))
        examples.append(Example(probe.render_image(body, plane, rng), "other", None, "no fetus", simulated=True))
        counts["other"] += 1
    while min(counts[label] for label in CLASSES) < count_per_class:
        fetus = Fetus.random(rng, rng.uniform(17, 40))
        pregnancy = Pregnancy.random(rng, fetus)
        probe = pregnancy.sample_probe(rng, _WIDTH, _HEIGHT)
        loops = (0, 1, 2, int(rng.integers(3, 6)))
        slices = [(probe, plane) for loop in loops for plane in pregnancy.generate_slices(rng, loop, 24)]
        candidates = [slices[index] for index in rng.permutation(len(slices))]
        if rng.random() < 0.4:
            candidates = [_sample_aimed_slice(rng, fetus, anatomy) for anatomy in ANATOMY * 2]
        used_labels = set()
        for probe, plane in candidates:
            label, shape = _label_slice(fetus.body, plane, probe)
            if label and label not in used_labels and counts[label] < count_per_class:
                image = probe.render_image(fetus.body, plane, rng)
                examples.append(Example(image, label, shape, "phantom", simulated=True))
                counts[label] += 1
                used_labels.add(label)
    return examples


def _generate_short_bones(count: int, seed: int) -> list[Example]:
    """Return slices labelled `other` whose `shape` is part of a femur or another bone."""
    rng, examples = np.random.default_rng([seed, 2022]), list[Example]()
    while len(examples) < count:
        fetus = Fetus.random(rng, rng.uniform(17, 40))
        pregnancy, body = Pregnancy.random(rng, fetus), fetus.body
        probe, candidates = pregnancy.sample_probe(rng, _WIDTH, _HEIGHT), []
        bones = [ellipsoid for ellipsoid in body.blobs if ellipsoid.shadow and ellipsoid is not body.head]
        for plane in (plane for loop in range(6) for plane in pregnancy.generate_slices(rng, loop, 10)):
            classes = plane.classify_planes(body)
            if any(label in (*ANATOMY, None) for label, _ in classes):
                continue
            lines = [shape for _, shape in classes if isinstance(shape, Line)]
            for _, centre, semi_axes in plane.compute_sections(bones):
                lines.append(Line.from_calipers(Ellipse.from_semi_axes(centre, semi_axes).axes[0]))
            lines = [line.apply_affine(probe.to_px) for line in lines if line.length > 0.28 * fetus.fl_mm]
            candidates += [
                (plane, line)
                for line in lines
                if probe.compute_fraction_in_fan(line) > 0.8 and abs(np.sin(line.angle)) < 0.85
            ]
        for index in rng.permutation(len(candidates))[:5]:
            plane, line = candidates[index]
            examples.append(Example(probe.render_image(body, plane, rng), "other", line, "short bone", simulated=True))
    return examples[:count]


def _sample_aimed_slice(rng: Generator, fetus: Fetus, anatomy: str) -> tuple[Probe, SlicePlane]:
    """Return the probe and plane of a sonographer's zoomed image, which may miss the standard plane."""
    size = {"head": fetus.bpd_mm, "abdomen": fetus.tad_mm, "femur": fetus.fl_mm}[anatomy]
    depth, field = size / 2 + rng.uniform(25, 50), size * rng.uniform(1.3, 2.2)
    plane = make_standard_slice(fetus.body, anatomy, depth, rng.normal(0, 18))
    offset = rng.normal(0, size * rng.choice([0.03, 0.2])) * plane.axes[:, 2]
    offset += rng.normal(0, 0.08 * size) * plane.axes[:, 0]
    probe = Probe.random(rng, _WIDTH, _HEIGHT, field, max(depth - field / 2, 0))
    return probe, SlicePlane(plane.origin + offset, make_rotation(*plane.axes[:, 1] * rng.normal(0, 7)) @ plane.axes)


def _label_slice(body: Body, plane: SlicePlane, probe: Probe) -> tuple[str | None, Shape | None]:
    """Return a slice's class and its shape in pixels. The class is None where it is ambiguous."""
    negative: tuple[str, Shape | None] = ("other", None)
    is_ambiguous = False
    for label, shape_mm in plane.classify_planes(body):
        shape = shape_mm.apply_affine(probe.to_px)
        visible_fraction = probe.compute_fraction_in_fan(shape)
        if label in ANATOMY and visible_fraction >= (1 if label == "femur" else 0.75):
            return label, shape
        if label is None or label in ANATOMY:
            is_ambiguous |= visible_fraction > 0.5
        elif visible_fraction > 0.6 and (isinstance(shape, Ellipse) or negative[1] is None):
            size = shape.length if isinstance(shape, Line) else shape.minor
            negative = (label, shape) if size > 0.1 * probe.height else negative
    return (None, None) if is_ambiguous else negative
