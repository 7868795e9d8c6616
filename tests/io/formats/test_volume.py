import gzip
import subprocess
import sys
import zlib

import nibabel
import numpy as np
import pytest

from monai_fbw.io.formats import open_scan
from tests.helpers.issues import expect_issue

pytestmark = pytest.mark.filterwarnings("ignore:builtin type [Ss]wig")

NAMES = ["a.mha", "a.mhd", "a.nrrd", "a.nhdr", "a.nii", "a.nii.gz"]


@pytest.fixture(scope="module")
def write_itk():
    import itk

    def write(path, array, spacing=None, compression=False, is_vector=False):
        image = itk.image_from_array(np.ascontiguousarray(array), is_vector=is_vector)
        if spacing:
            image.SetSpacing(spacing)
        itk.imwrite(image, str(path), compression=compression)
        return path

    return write


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("compression", [False, True])
def test_volume_scan_keeps_pixels_and_spacing_written_by_itk(
    tmp_path, write_itk, read_all_frames, cine, name, compression
):
    for array, spacing in [
        (cine[0], (0.28, 0.2)),
        (cine, (0.28, 0.2, 1.0)),
        (cine[:1].astype(np.int16), (0.28, 0.2, 5.0)),
        (cine.astype(np.uint16) * 257, (0.28, 0.2, 1.0)),
        (cine.astype(np.float32) / 255, (0.28, 0.2, 1.0)),
        (cine.astype(np.int32), (0.28, 0.2, 1.0)),
    ]:
        scan = open_scan(write_itk(tmp_path / name, array, spacing, compression))
        assert scan.header_mm_per_px == pytest.approx((0.28, 0.2))
        assert np.array_equal(read_all_frames(scan), cine[: len(array) if array.ndim == 3 else 1])


@pytest.mark.parametrize("name", NAMES)
def test_volume_scan_does_not_take_colour_for_axis(tmp_path, write_itk, grey_image, name):
    colour = np.dstack([grey_image, grey_image // 2, 255 - grey_image])
    scan = open_scan(write_itk(tmp_path / name, colour, (0.3, 0.2), is_vector=True))
    assert np.array_equal(scan.frame(), colour)
    assert scan.header_mm_per_px == pytest.approx((0.3, 0.2))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spacing", [1.0, 25.4 / 72])
def test_volume_scan_has_no_scale_from_default_spacing(tmp_path, write_itk, grey_image, name, spacing):
    assert open_scan(write_itk(tmp_path / name, grey_image, (spacing, spacing))).header_mm_per_px is None


@pytest.mark.parametrize(("unit", "size"), [("mm", 0.25), ("unknown", 0.25), ("meter", 0.00025), ("micron", 250)])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_volume_scan_reads_nifti_in_mm(tmp_path, read_all_frames, cine, unit, size, kind):
    image = kind(cine.T[:, :, None], np.diag([size, 2 * size, 1, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "a.nii.gz")
    scan = open_scan((tmp_path / "a.nii.gz").rename(tmp_path / "a"))
    assert scan.header_mm_per_px == pytest.approx((0.25, 0.5))
    assert np.array_equal(read_all_frames(scan), cine)


@pytest.mark.parametrize(("matrix", "expected"), [(1, (0.25, 0.25)), (0.25, (0.25, 0.25)), (0.5, None)])
def test_volume_scan_uses_voxel_sizes_unless_matrix_contradicts(tmp_path, grey_image, matrix, expected):
    image = nibabel.Nifti1Image(grey_image.T, np.diag([matrix, matrix, 1, 1]))
    image.header.set_zooms((0.25, 0.25))
    nibabel.save(image, tmp_path / "a.nii")
    assert open_scan(tmp_path / "a.nii").header_mm_per_px == expected


def test_volume_scan_refuses_frames_on_first_axis(tmp_path, cine):
    nibabel.save(nibabel.Nifti1Image(cine[:5], np.eye(4)), tmp_path / "a.nii")
    with expect_issue("invalid_axis_order"):
        open_scan(tmp_path / "a.nii")


def test_volume_scan_rereads_multi_member_gzip(tmp_path):
    frames = np.random.default_rng(0).integers(0, 9, (200, 60, 80), np.uint8)
    data = nibabel.Nifti1Image(frames.T, np.eye(4)).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(data[:99_999]) + gzip.compress(data[99_999:]))
    scan = open_scan(tmp_path / "a.nii.gz")
    for indices in (range(0, 200, 7), [3, 150, 151, 199], [20], [0, 198]):
        assert np.array_equal([pixels for _, pixels in scan.frames(indices)], frames[indices])


def test_volume_scan_reports_missing_data_file(tmp_path, write_itk, grey_image):
    write_itk(tmp_path / "a.mhd", grey_image)
    (tmp_path / "a.raw").unlink()
    with expect_issue("data_file_missing"):
        open_scan(tmp_path / "a.mhd")


def test_volume_scan_reads_slicer_sequence(shared):
    path = shared / "data/failing/list_axis_first.seq.nrrd"
    scan = open_scan(path)
    assert (scan.frame_count, scan.width, scan.height, scan.header_mm_per_px) == (30, 60, 40, (0.3, 0.2))
    assert np.array_equal(
        scan.frame(7), np.frombuffer(path.read_bytes()[-72_000:], np.uint8).reshape(40, 60, 30)[..., 7]
    )


@pytest.mark.parametrize("frame_count", [3, 6])
@pytest.mark.parametrize(
    ("fields", "axes"),
    [
        ("sizes: {} 64 48 1\nkinds: list domain domain domain\nspacings: nan 0.3 0.2 1", (1, 2, 0)),
        ("sizes: 64 48 1 {}\nkinds: domain domain domain list\nspacings: 0.3 0.2 1 nan", (0, 1, 2)),
    ],
)
def test_volume_scan_reads_list_axis_as_frames(tmp_path, cine, read_all_frames, fields, axes, frame_count):
    header = f"NRRD0005\ntype: uchar\ndimension: 4\n{fields.format(frame_count)}\nencoding: raw\n\n"
    (tmp_path / "a").write_bytes(header.encode() + cine[:frame_count].transpose(axes).tobytes())
    scan = open_scan(tmp_path / "a")
    assert np.array_equal(read_all_frames(scan), cine[:frame_count])
    assert scan.header_mm_per_px == (0.3, 0.2)


@pytest.mark.parametrize(
    "fields",
    [
        'spacings: 0.03 0.02\nunits: "cm" "cm"',
        'space dimension: 2\nspace directions: (0.03,0) (0,0.02)\nspace units: "cm" "cm"',
    ],
)
def test_volume_scan_converts_nrrd_units(tmp_path, grey_image, fields):
    header = f"NRRD0005\ntype: uchar\ndimension: 2\nsizes: 64 48\n{fields}\nencoding: raw\n\n"
    (tmp_path / "a").write_bytes(header.encode() + grey_image.tobytes())
    assert open_scan(tmp_path / "a").header_mm_per_px == pytest.approx((0.3, 0.2))


@pytest.mark.parametrize("is_compressed", [False, True])
def test_volume_scan_gives_stored_values_of_big_endian_metaimage(tmp_path, grey_image, is_compressed):
    header = f"NDims = 2\nDimSize = 64 48\nBinaryDataByteOrderMSB = True\nCompressedData = {is_compressed}\n"
    header += "ElementType = MET_USHORT\nElementDataFile = LOCAL\n"
    data = (grey_image.astype(int) * 3).astype(">u2").tobytes()
    (tmp_path / "a").write_bytes(header.encode() + (zlib.compress(data) if is_compressed else data))
    assert np.array_equal(next(open_scan(tmp_path / "a").read_samples())[1], grey_image.astype(int) * 3)


@pytest.mark.parametrize("name", ["a.mha", "a.nrrd", "a.nii.gz"])
def test_volume_scan_refuses_corrupt_compressed_data(tmp_path, write_itk, name):
    frames = np.random.default_rng(0).integers(0, 256, (6, 48, 64), np.uint8)
    data = write_itk(tmp_path / name, frames, compression=True).read_bytes()
    (tmp_path / name).write_bytes(data[:-5000] + bytes(50) + data[-4950:])
    with expect_issue("file_corrupt"):
        open_scan(tmp_path / name).frame()


@pytest.mark.parametrize("data_file", ["../other.raw", "sub/../../other.raw", "{}/other.raw"])
@pytest.mark.parametrize(
    "header",
    [
        "NDims = 2\nDimSize = 64 48\nElementType = MET_UCHAR\nElementDataFile = {}\n",
        "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 64 48\nencoding: raw\ndata file: {}\n",
        "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 64 48\nencoding: raw\nDataFile: {}\n\n",
    ],
)
def test_volume_scan_refuses_data_file_outside_directory(tmp_path, grey_image, header, data_file):
    (tmp_path / "scans/sub").mkdir(parents=True)
    (tmp_path / "other.raw").write_bytes(grey_image.tobytes())
    (tmp_path / "scans/a").write_text(header.format(data_file.format(tmp_path)))
    with expect_issue("data_file_outside"):
        open_scan(tmp_path / "scans/a")


def test_volume_scan_refuses_size_limit_from_header(tmp_path):
    (tmp_path / "a").write_text(
        "NDims = 3\nDimSize = 2000 2000 600\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    with expect_issue("data_too_large", max_mb=2048):
        open_scan(tmp_path / "a")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")
def test_volume_scan_reads_acouslic_stack_within_1_gb(tmp_path):
    header = (
        "NDims = 3\nDimSize = 744 562 840\nCompressedData = True\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    compressor, frame = zlib.compressobj(1), bytes(744 * 562)
    chunks = [compressor.compress(frame) for _ in range(840)]
    (tmp_path / "a.mha").write_bytes(b"".join([header.encode(), *chunks, compressor.flush()]))
    code = """if True:
        import resource, sys, torch
        from monai_fbw.io.formats import open_scan
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        frame_count = sum(1 for _ in open_scan(sys.argv[1]).frames(grey=True))
        print(frame_count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    frame_count, added_kib = map(int, subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.mha"]).split())
    assert frame_count == 840
    assert added_kib * 1024 < 1e9
