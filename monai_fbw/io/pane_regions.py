"""The assignment of a frame's scan areas to its DICOM regions."""

from __future__ import annotations

from dataclasses import replace

from monai_fbw.calibration.boxes import compute_area, compute_overlap, intersect_boxes
from monai_fbw.calibration.fan import locate_axis
from monai_fbw.calibration.scan_area import MARGIN_FRACTION, find_scan_areas
from monai_fbw.calibration.screen_map import ScreenMap, build_screen_map
from monai_fbw.calibration.spacing import SCALE_TOLERANCE, is_same_spacing
from monai_fbw.geometry.primitives import Box
from monai_fbw.io.scan import Region, Scan


def locate_panes(scan: Scan, screen: ScreenMap) -> dict[Box, Region | None]:
    """Return the box of each 2D image on `screen`, a frame of `scan`, with the DICOM region that contains it."""
    height, width = screen.grey.shape
    frame_box = (0, 0, width, height)
    # A colour box has the scale of the image under it, and some files list nothing else.
    regions = [region for region in scan.regions if region.kind == "tissue"] or [
        region for region in scan.regions if region.kind == "flow"
    ]
    views = _select_views(regions, frame_box)
    areas = find_scan_areas(screen)
    if not views or views[0].kind == "flow":
        return {area: _select_region(regions, area) for area in areas}
    covered_areas = [area for area in areas if _is_covered(area, views)]
    if any(all(check_region_overrun(view, scan)) for view in views) or any(
        any(check_area_overrun(area, scan)) for area in covered_areas
    ):
        # Regions that do not fit the frame say nothing about the position of its images.
        return {area: _select_region(views, area) for area in areas}
    panes: dict[Box, Region | None] = {area: None for area in areas if not _is_covered(area, list(scan.regions))}
    for view in views:
        left, top, right, bottom = intersect_boxes(view.box, frame_box)
        inner_areas = [area for area in areas if compute_overlap(view.box, area) > 0.8 * compute_area(area)]
        if not inner_areas:
            crop_areas = find_scan_areas(build_screen_map(screen.grey[top:bottom, left:right]))
            inner_areas = [(x0 + left, y0 + top, x1 + left, y1 + top) for x0, y0, x1, y1 in crop_areas]
        panes |= {intersect_boxes(area, view.box): view for area in inner_areas}
    return dict(sorted(panes.items(), key=lambda item: item[0]))


def check_region_overrun(region: Region, scan: Scan) -> tuple[bool, bool]:
    """Return whether `region` exceeds the frame's right and bottom edge by more than a writer's off-by-one error."""
    return region.box[2] > 1.005 * scan.width + 2, region.box[3] > 1.005 * scan.height + 2


def check_area_overrun(area: Box, scan: Scan) -> tuple[bool, bool]:
    """Return whether `area` exceeds the right and bottom edge of all regions by more than its margin or a menu."""
    excess_x, excess_y = (
        (area[side] - max(region.box[side] for region in scan.regions)) / (area[side] - area[side - 2])
        for side in (2, 3)
    )
    exceeds_both = min(excess_x, excess_y) > MARGIN_FRACTION + 0.015
    return exceeds_both or excess_x > 0.15, exceeds_both or excess_y > 0.2


def is_region_displaced(scan: Scan, screen: ScreenMap, region: Region) -> bool:
    """Return whether the image is not where `region` puts it, as when the frame was resized under a stale tag.

    A resize moves every position in proportion to its distance from the frame's top left corner.
    """
    cell_px = screen.cell_px
    outside = screen.tissue.copy()
    for left, top, right, bottom in (other.box for other in scan.regions):
        outside[
            max(top // cell_px - 1, 0) : bottom // cell_px + 2, max(left // cell_px - 1, 0) : right // cell_px + 2
        ] = 0
    left, top, right, bottom = (edge // cell_px for edge in region.box)
    for tissue, stray, start, span in (
        (screen.tissue, outside, top, slice(left, right)),
        (screen.tissue.T, outside.T, left, slice(top, bottom)),
    ):
        # Tissue that continues across the region's top or left edge.
        if 2 <= start < len(tissue) and (
            stray[start - 2, span] & tissue[start - 1 : start + 1, span].all(axis=0)
        ).sum() > 0.1 * (span.stop - span.start):
            return True
    if (zoom := measure_axis_shift(screen, region)) is None:
        return False
    # A panned image is off-centre too, but it fills its region, where a shrunk one ends short of it.
    beyond = screen.tissue[round(zoom * bottom) + 1 : bottom, left:right]
    return region.reference_x is not None or (zoom < 1 and not beyond.any())


def measure_axis_shift(screen: ScreenMap, region: Region) -> float | None:
    """Return the column of the probe's axis over the column that `region` gives it.

    None if the axis is not visible, or if it is at the region's reference pixel or centre.
    """
    frame_box = (0, 0, screen.grey.shape[1], len(screen.grey))
    if compute_overlap(region.box, frame_box) == 0:
        return None
    if (axis_x := locate_axis(screen, intersect_boxes(region.box, frame_box))) is None:
        return None
    centre_x = (region.box[0] + region.box[2] - 1) / 2
    ratios = [axis_x / expected_x for expected_x in (region.reference_x, centre_x) if expected_x]
    return ratios[0] if ratios and all(abs(ratio - 1) > SCALE_TOLERANCE for ratio in ratios) else None


def _select_region(regions: list[Region], area: Box) -> Region | None:
    return max(regions, key=lambda region: compute_overlap(region.box, area), default=None)


def _is_covered(area: Box, regions: list[Region]) -> bool:
    return any(compute_overlap(region.box, area) > 0.1 * compute_area(area) for region in regions)


def _select_views(regions: list[Region], frame_box: Box) -> list[Region]:
    """Return the regions that are separate images: neither a duplicate of a larger one nor a small inset in it."""
    views: list[Region] = []
    for region in sorted(regions, key=lambda region: -compute_area(region.box)):
        size = compute_area(region.box)
        index = next((i for i, view in enumerate(views) if compute_overlap(view.box, region.box) > size / 2), None)
        if index is None:
            if compute_overlap(region.box, frame_box) > 0.01 * compute_area(frame_box):
                views.append(region)
            continue
        view = views[index]
        is_inset = size < 0.3 * compute_area(view.box)
        if not is_inset and view.mm_per_px and region.mm_per_px:
            views[index] = view if is_same_spacing(view.mm_per_px, region.mm_per_px) else replace(view, mm_per_px=None)
    return views
