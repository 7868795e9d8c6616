"""Plots as data, which the `plot` macro of the templates draws as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from monai_fbw.geometry.primitives import Point

LEFT, TOP, RIGHT, BOTTOM = 52, 10, 30, 38


@dataclass(frozen=True)
class Axis:
    """A linear axis from `low` to `high`, with at most `steps` intervals between its ticks."""

    title: str
    low: float
    high: float
    steps: int = 6

    @classmethod
    def from_values(cls, title: str, values: Sequence[float]) -> Axis:
        """Return an axis that spans `values` with a margin."""
        margin = 0.06 * (max(values) - min(values)) or 1.0
        return cls(title, min(values) - margin, max(values) + margin, 5)

    @property
    def ticks(self) -> list[float]:
        """Multiples of 1, 2 or 5 times a power of ten."""
        min_step = (self.high - self.low) / self.steps
        unit = 10.0 ** math.floor(math.log10(min_step))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= min_step * (1 - 1e-9))
        return [index * step for index in range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)]

    def normalize(self, value: float) -> float:
        """Map `low` to 0 and `high` to 1."""
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Trace:
    """An SVG path. `style` is its CSS class, and `label` is drawn at its right end, `end`."""

    path: str
    style: str
    label: str = ""
    end: Point = (0.0, 0.0)


@dataclass(frozen=True)
class Plot:
    """Traces on two axes. `width` and `height` are in SVG units, and every `style` is a CSS class."""

    title: str
    x: Axis
    y: Axis
    width: int = 420
    height: int = 300
    traces: list[Trace] = field(default_factory=list)

    def to_view_point(self, x: float, y: float) -> Point:
        """Convert data coordinates to SVG units."""
        inner_width, inner_height = self.width - LEFT - RIGHT, self.height - TOP - BOTTOM
        return round(LEFT + inner_width * self.x.normalize(x), 1), round(
            TOP + inner_height * (1 - self.y.normalize(y)), 1
        )

    def make_line(self, points: Iterable[Point], style: str, label: str = "") -> None:
        """Add a polyline through `points`, unless there are none."""
        if view_points := [self.to_view_point(*point) for point in points]:
            self.traces.append(
                Trace("M" + "L".join(f"{x:g} {y:g}" for x, y in view_points), style, label, view_points[-1])
            )

    def make_horizontal_line(self, y: float, style: str) -> None:
        """Add a line across the plot at `y`."""
        self.make_line([(self.x.low, y), (self.x.high, y)], style)

    def make_markers(self, points: Iterable[Point], style: str) -> None:
        """Add dots, as zero-length strokes with round caps, which take fewer bytes than SVG circles."""
        view_points = dict.fromkeys(self.to_view_point(*point) for point in points)
        self.traces.append(Trace("".join(f"M{x:g} {y:g}h0" for x, y in view_points), f"dots {style}"))
