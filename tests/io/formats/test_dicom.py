import csv
import io
import tracemalloc
from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.pixels import convert_color_space
from pydicom.pixels.encoders import RLELosslessEncoder

from monai_fbw.io.formats import open_scan
from monai_fbw.io.formats.dicom import read_header
from monai_fbw.io.scan import Region
from tests.helpers.dicom import create_region, write_ultrasound_dicom
from tests.helpers.issues import expect_issue


@pytest.fixture
def colour(grey_image):
    return np.dstack([grey_image, grey_image // 2, 255 - grey_image])


def compute_mean_error(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.slow
def test_dicom_scan_opens_real_exports_at_listed_size_and_scale(shared):
    directory = shared / "data/scanners"
    for row in csv.DictReader((directory / "manifest.csv").read_text().splitlines()):
        scan = open_scan(directory / row["file"])
        assert (scan.frame_count, scan.height, scan.width) == (
            int(row["frames"]),
            int(row["height"]),
            int(row["width"]),
        )
        assert np.median(scan.frame(scan.frame_count - 1)) < 128, row["file"]  # a wrong colour space lifts the black
        if row["scale_from"] == "dicom":
            scales = [region.mm_per_px for region in scan.regions if region.mm_per_px]
            assert scales == [pytest.approx((float(row["mm_per_px_x"]), float(row["mm_per_px_y"])), rel=1e-3)]


@pytest.mark.parametrize(
    "name", ["acuson_sequoia_rle_dummy_region", "esaote_ybr422_uncompressed", "ge_logiq700_big_endian_no_region"]
)
def test_dicom_scan_matches_pydicom_on_real_colour(shared, name):
    path = shared / f"data/scanners/{name}.dcm"
    assert compute_mean_error(open_scan(path).frame(), pydicom.pixels.pixel_array(path)) < 0.1


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_dicom_scan_decodes_native_cine_exactly(tmp_path, read_all_frames, cine, syntax):
    assert np.array_equal(
        read_all_frames(open_scan(write_ultrasound_dicom(tmp_path / "IM1", cine, transfer_syntax=syntax))), cine
    )


@pytest.mark.parametrize(("fragments", "table"), [(1, True), (2, True), (2, False)])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True)),
        (uid.HTJ2KLossless, lambda frame: imagecodecs.htj2k_encode(frame, reversible=True)),
    ],
)
def test_dicom_scan_decodes_lossless_cine_exactly(tmp_path, cine, syntax, encode, fragments, table):
    streams = [encode(frame) for frame in cine[:5]]
    path = write_ultrasound_dicom(
        tmp_path / "a",
        cine[:5],
        transfer_syntax=syntax,
        encoded_frames=streams,
        fragments_per_frame=fragments,
        has_offset_table=table,
    )
    assert np.array_equal([pixels for _, pixels in open_scan(path).frames([1, 4])], cine[[1, 4]])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("space", ["RGB", "MONOCHROME2"])
def test_dicom_scan_decodes_rle_exactly(tmp_path, grey_image, colour, dtype, space):
    expected = colour if space == "RGB" else grey_image
    dataset = pydicom.dcmread(
        write_ultrasound_dicom(
            tmp_path / "a", expected.astype(dtype) * (np.iinfo(dtype).max // 255), photometric_interpretation=space
        )
    )
    dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
    dataset.save_as(tmp_path / "a")
    assert np.array_equal(open_scan(tmp_path / "a").frame(), expected)


@pytest.mark.parametrize("tag", ["RGB", "YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("keep_rgb", [False, True])
def test_dicom_scan_decodes_jpeg_colours_whatever_the_tag(tmp_path, colour, tag, keep_rgb):
    Image.fromarray(colour).save(stream := io.BytesIO(), "JPEG", quality=95, keep_rgb=keep_rgb)
    path = write_ultrasound_dicom(
        tmp_path / "a",
        colour,
        photometric_interpretation="RGB",
        transfer_syntax=uid.JPEGBaseline8Bit,
        encoded_frames=[stream.getvalue()],
        PhotometricInterpretation=tag,
    )
    assert compute_mean_error(open_scan(path).frame(), colour) < 4


def test_dicom_scan_keeps_rgb_of_lossless_jpeg(tmp_path, colour):
    stream = imagecodecs.jpeg8_encode(colour, lossless=True, colorspace="RGB", outcolorspace="RGB")
    path = write_ultrasound_dicom(
        tmp_path / "a",
        colour,
        photometric_interpretation="RGB",
        transfer_syntax=uid.JPEGLosslessSV1,
        encoded_frames=[stream],
    )
    assert np.array_equal(open_scan(path).frame(), colour)


def test_dicom_scan_converts_ybr_to_rgb(tmp_path, colour):
    path = write_ultrasound_dicom(
        tmp_path / "a", convert_color_space(colour, "RGB", "YBR_FULL"), photometric_interpretation="YBR_FULL"
    )
    assert compute_mean_error(open_scan(path).frame(), colour) < 1


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 1), (np.uint16, 257)])
def test_dicom_scan_inverts_monochrome1(tmp_path, grey_image, dtype, gain):
    path = write_ultrasound_dicom(
        tmp_path / "a", (255 - grey_image).astype(dtype) * gain, photometric_interpretation="MONOCHROME1"
    )
    assert np.array_equal(open_scan(path).frame(), grey_image)


@pytest.mark.parametrize("gain", [1, 256, 257])
def test_dicom_scan_applies_palette(tmp_path, grey_image, colour, gain):
    ramp, tags = np.arange(256, dtype="<u2"), {}
    for name, table in {"Red": ramp, "Green": ramp // 2, "Blue": 255 - ramp}.items():
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = (table * gain).tobytes()
    assert np.array_equal(
        open_scan(
            write_ultrasound_dicom(tmp_path / "a", grey_image, photometric_interpretation="PALETTE COLOR", **tags)
        ).frame(),
        colour,
    )


@pytest.mark.parametrize(
    ("syntax", "codec", "name"),
    [
        (uid.MPEG4HP41, "libx264", "a.mp4"),
        (uid.MPEG4HP41F, "libx264", "a.h264"),
        (uid.MPEG4HP41, "libx264", "a.ts"),
        (uid.MPEG2MPML, "mpeg2video", "a.mpg"),
        (uid.MPEG2MPML, "mpeg2video", "a.m2v"),
    ],
)
def test_dicom_scan_numbers_mpeg_frames(tmp_path, write_video, cine, syntax, codec, name):
    video = write_video(tmp_path / name, cine, codec, g="10", bf="2", qmax="4").read_bytes()
    path = write_ultrasound_dicom(
        tmp_path / "a",
        np.stack([cine] * 3, -1),
        photometric_interpretation="RGB",
        transfer_syntax=syntax,
        encoded_frames=[video],
        fragments_per_frame=3,
        has_offset_table=False,
    )
    numbers = [round(pixels[40, 8] / 6) for _, pixels in open_scan(path).frames([0, 17, 39], grey=True)]
    assert numbers == [0, 17, 39]


def test_dicom_scan_reads_dataset_without_preamble(tmp_path, grey_image):
    dataset = Dataset(pydicom.dcmread(write_ultrasound_dicom(tmp_path / "a", grey_image)))
    dataset.save_as(tmp_path / "bare", implicit_vr=True)
    assert np.array_equal(open_scan(tmp_path / "bare").frame(), grey_image)


def build_region(spatial_format, data_type, units, deltas):
    item = create_region((2, 3, 99, 40), 1, RegionSpatialFormat=spatial_format, RegionDataType=data_type)
    item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = deltas
    return item


def test_dicom_scan_gives_regions_in_positive_mm_without_dummies(tmp_path, grey_image):
    items = [
        build_region(0, 0, (0, 0), (1.0, 1.0)),
        build_region(1, 1, (3, 3), (-0.025, 0.05)),
        build_region(1, 1, (3, 3), (0.0, float("nan"))),
        build_region(1, 2, (3, 3), (0.025, 0.025)),
        build_region(2, 1, (4, 3), (0.004, 0.05)),
    ]
    scan = open_scan(write_ultrasound_dicom(tmp_path / "a", grey_image, SequenceOfUltrasoundRegions=items))
    box = (2, 3, 100, 41)
    assert scan.regions == (
        Region(box, "tissue", (0.25, 0.5)),
        Region(box, "flow", (0.25, 0.25)),
        Region(box, "strip", None),
    )


@pytest.mark.parametrize(
    ("spacing", "expected"), [([0.2, 0.3], (0.3, 0.2)), ([1, 1], None), ([0, 0], None), (0.2, None)]
)
def test_dicom_scan_reads_pixel_spacing_as_rows_then_columns(tmp_path, grey_image, spacing, expected):
    assert (
        open_scan(write_ultrasound_dicom(tmp_path / "a", grey_image, PixelSpacing=spacing)).header_mm_per_px == expected
    )


def test_dicom_scan_ignores_padding_after_pixels(tmp_path, grey_image):
    path = write_ultrasound_dicom(tmp_path / "a", grey_image, PixelData=grey_image.tobytes() + bytes(100))
    assert np.array_equal(open_scan(path).frame(), grey_image)


def test_dicom_scan_refuses_wrong_width(tmp_path, grey_image):
    with expect_issue("file_corrupt"):
        open_scan(write_ultrasound_dicom(tmp_path / "a", grey_image, Columns=60))


@pytest.fixture(scope="module", params=[(1, 1, 1), (1, 0.8, 0.5)], ids=["grey", "sepia"])
def ultrasound_rgb(request, shared):
    """A real scan area, with a yellow annotation."""
    grey = np.asarray(Image.open(shared / "data/failing/no_scale.png").convert("L").resize((200, 160)))
    rgb = (grey[..., None] * request.param).astype(np.uint8)
    rgb[5:12, 5:60] = (255, 255, 0)
    return rgb


@pytest.mark.parametrize("tag", ["RGB", "YBR_FULL", "YBR_FULL_422", "MONOCHROME2"])
@pytest.mark.parametrize("stored_space", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.ExplicitVRLittleEndian, None),
        (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True, colorspace="RGB", outcolorspace="RGB")),
        (uid.JPEGBaseline8Bit, partial(imagecodecs.jpeg8_encode, level=98, colorspace="RGB", outcolorspace="RGB")),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True)),
    ],
)
def test_dicom_scan_takes_colour_space_from_data(tmp_path, ultrasound_rgb, syntax, encode, stored_space, tag):
    stored = convert_color_space(ultrasound_rgb, "RGB", stored_space)
    path = write_ultrasound_dicom(
        tmp_path / "a",
        stored,
        photometric_interpretation="RGB",
        transfer_syntax=syntax,
        encoded_frames=encode and [encode(stored)],
        PhotometricInterpretation=tag,
    )
    assert compute_mean_error(open_scan(path).frame(), ultrasound_rgb) < 2


@pytest.mark.parametrize("tags", [{"PlanarConfiguration": 0}, {"PlanarConfiguration": 1}, {"SamplesPerPixel": 1}])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_dicom_scan_takes_sample_layout_from_data(tmp_path, ultrasound_rgb, axes, tags):
    data = ultrasound_rgb.transpose(axes).tobytes()
    path = write_ultrasound_dicom(
        tmp_path / "a", ultrasound_rgb, photometric_interpretation="RGB", PixelData=data, **tags
    )
    assert np.array_equal(open_scan(path).frame(), ultrasound_rgb)


def test_dicom_scan_ignores_stale_monochrome1(tmp_path, ultrasound_rgb):
    path = write_ultrasound_dicom(tmp_path / "a", ultrasound_rgb[..., 0], photometric_interpretation="MONOCHROME1")
    assert np.array_equal(open_scan(path).frame(), ultrasound_rgb[..., 0])


@pytest.mark.parametrize("declared_count", [None, 1, 2, 7])
@pytest.mark.parametrize("codec", ["native", "rle", "jpegls"])
def test_dicom_scan_counts_frames_in_data(tmp_path, cine, read_all_frames, codec, declared_count):
    frames, options = cine[:4], {}
    if codec == "rle":
        dataset = pydicom.dcmread(write_ultrasound_dicom(tmp_path / "a", frames))
        encoded_frames = list(RLELosslessEncoder.iter_encode(dataset))
        options = {"transfer_syntax": uid.RLELossless, "encoded_frames": encoded_frames}
    elif codec == "jpegls":
        encoded_frames = list(map(imagecodecs.jpegls_encode, frames))
        options = {"transfer_syntax": uid.JPEGLSLossless, "encoded_frames": encoded_frames, "fragments_per_frame": 2}
    path = write_ultrasound_dicom(tmp_path / "a", frames, NumberOfFrames=declared_count, **options)
    assert np.array_equal(read_all_frames(open_scan(path)), frames)


@pytest.mark.parametrize(
    ("name", "frame_count"),
    [
        ("ybr_tagged_rgb_lossless", 1),
        ("ybr_tagged_rgb_raw", 1),
        ("rgb_tagged_ybr422", 1),
        ("frame_count_missing", 3),
        ("rle_spare_frame", 3),
    ],
)
def test_dicom_scan_reads_mistagged_export_as_grey(shared, name, frame_count):
    scan = open_scan(shared / f"data/failing/{name}.dcm")
    assert scan.frame_count == frame_count
    assert np.ptp(np.atleast_3d(scan.frame(frame_count - 1)), axis=2).mean() < 2


def test_read_header_refuses_deflated_dataset_past_limit(tmp_path):
    pixels = np.zeros((3, 1000, 1000), np.uint8)
    path = write_ultrasound_dicom(tmp_path / "a", pixels, transfer_syntax=uid.DeflatedExplicitVRLittleEndian)
    with path.open("rb") as file, expect_issue("data_too_large", file="a", max_mb=2):
        read_header(file, max_inflated_bytes=2 << 20)


def test_dicom_scan_memory_does_not_grow_with_frame_count(tmp_path):
    frames = np.zeros((600, 200, 200), np.uint8)
    path = write_ultrasound_dicom(tmp_path / "a", frames)
    tracemalloc.start()
    frame_count = sum(1 for _ in open_scan(path).frames())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frame_count == 600
    assert peak_bytes < frames.nbytes / 4
