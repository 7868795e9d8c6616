"""The file that a client opens for an image: a NRRD copy, alone in its directory.

3D Slicer stacks a file with its numbered siblings or with the rest of its DICOM series, and reads no video.
"""

from __future__ import annotations

import os
import shutil
from hashlib import sha256
from pathlib import Path, PurePosixPath

from monailabel.utils.others.generic import file_checksum

from monai_fbw.apps.label.datastore import ScanDatastore
from monai_fbw.apps.label.volumes import Geometry, allocate_volume, read_geometry, write_volume
from monai_fbw.io.formats import open_scan
from monai_fbw.io.formats.signatures import detect_format
from monai_fbw.io.panes import find_panes
from monai_fbw.io.scan import Scan

#: Older copies are deleted, and written again on request.
MAX_CACHED_SAMPLES = 8


class SampleExporter:
    """Writes the NRRD copies of a datastore's images into `cache_directory`."""

    def __init__(self, datastore: ScanDatastore, cache_directory: Path) -> None:
        self.datastore, self.cache_directory = datastore, cache_directory

    def export_sample(self, image_id: str) -> dict[str, str]:
        """Return the `path`, `name` and `checksum` of an image's greyscale copy, with all its frames.

        The image's later masks take the copy's geometry.

        Raises:
            InputError: The image is unreadable.
            UsageError: The id is unknown.
        """
        file = self.datastore.get_image_file(image_id)
        scan = open_scan(file)
        geometry = _select_geometry(file, scan)
        cache_key = sha256(ascii((image_id, Path(file).stat().st_mtime_ns)).encode()).hexdigest()[:16]
        path = self.cache_directory / cache_key / f"{PurePosixPath(image_id).name}.nrrd"
        if not path.exists():
            voxels = allocate_volume(scan)
            for index, pixels in scan.frames(grey=True):
                voxels[index] = pixels
            path.parent.mkdir(parents=True, exist_ok=True)
            write_volume(str(partial_path := path.with_name(".partial.nrrd")), voxels, geometry, compress=False)
            partial_path.replace(path)
        os.utime(path.parent)
        for directory in sorted(self.cache_directory.iterdir(), key=os.path.getmtime)[:-MAX_CACHED_SAMPLES]:
            shutil.rmtree(directory)
        self.datastore.set_geometry(image_id, geometry)
        return {"path": str(path), "name": path.name, "checksum": file_checksum(path)}


def _select_geometry(file: str, scan: Scan) -> Geometry:
    """Return a volume's own geometry. Any other file gets the scale that it is measured with, or 1 if it has none."""
    if detect_format(Path(file))[0] == "volume" and (geometry := read_geometry(file, scan)):
        return geometry
    spacings = {pane.scale and pane.scale.mm_per_px for pane in find_panes(scan, scan.frame(0))}
    spacing = (spacings.pop() if len(spacings) == 1 else None) or (1.0, 1.0)
    return Geometry((scan.width, scan.height, scan.frame_count), (*map(float, spacing), 1.0))
