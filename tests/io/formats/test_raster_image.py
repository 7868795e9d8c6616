import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from monai_fbw.io.formats import open_scan
from tests.helpers.issues import expect_issue


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_open_scan_reads_every_mode_without_suffix_or_scale(tmp_path, grey_image, kind, mode):
    Image.fromarray(grey_image).convert(mode).save(tmp_path / "a", kind, dpi=(150, 150))
    scan = open_scan(tmp_path / "a")
    assert np.array_equal(next(scan.frames(grey=True))[1], grey_image)
    assert scan.header_mm_per_px is None


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("gain", [1, 16, 257])
def test_open_scan_windows_16_bits_by_used_range(tmp_path, grey_image, name, gain):
    Image.fromarray(grey_image.astype(np.uint16) * gain).save(tmp_path / name)
    assert np.abs(open_scan(tmp_path / name).frame().astype(int) - grey_image).max() <= 1


def test_open_scan_shows_transparency_as_black(tmp_path, grey_image):
    alpha = np.full_like(grey_image, 255)
    alpha[:24] = 0
    Image.fromarray(np.dstack([grey_image, alpha])).save(tmp_path / "a.png")
    assert np.array_equal(open_scan(tmp_path / "a.png").frame(), np.where(alpha, grey_image, 0))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_open_scan_applies_exif_orientation(tmp_path, grey_image, name, orientation):
    image = Image.fromarray(grey_image)
    image.getexif()[274] = orientation
    image.save(tmp_path / name, exif=image.getexif(), quality=100) if name == "a.jpg" else image.save(
        tmp_path / name, exif=image.getexif()
    )
    expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.abs(open_scan(tmp_path / name).frame().astype(int) - expected).max() <= 2


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits"])
def test_open_scan_reads_tiff_pages_as_frames(tmp_path, cine, read_all_frames, compression):
    first, *rest = map(Image.fromarray, cine)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression=compression)
    assert np.array_equal(read_all_frames(open_scan(tmp_path / "a.tif")), cine)


def test_open_scan_reads_inverted_and_planar_tiff(tmp_path, grey_image):
    tifffile.imwrite(tmp_path / "a.tif", 255 - grey_image, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "b.tif", np.stack([grey_image] * 3), photometric="rgb", planarconfig="separate")
    assert np.array_equal(open_scan(tmp_path / "a.tif").frame(), grey_image)
    assert np.array_equal(open_scan(tmp_path / "b.tif").frame()[..., 2], grey_image)


def test_open_scan_sorts_numbered_frames_naturally(tmp_path, cine, read_all_frames):
    for number, frame in enumerate(cine[:12]):
        Image.fromarray(frame).save(tmp_path / f"frame_{number}.png")
    (tmp_path / "._frame_3.png").write_bytes(b"\0\5\26\7")
    assert np.array_equal(read_all_frames(open_scan(tmp_path)), cine[:12])


def test_open_scan_refuses_frames_of_different_sizes(tmp_path, grey_image, read_all_frames):
    Image.fromarray(grey_image).save(tmp_path / "1.png")
    Image.fromarray(grey_image[:40]).save(tmp_path / "2.png")
    with expect_issue("mixed_frame_sizes"):
        read_all_frames(open_scan(tmp_path))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_open_scan_reports_exif_camera(tmp_path, grey_image, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Model] = "Acme", "Phone 3"
    Image.fromarray(grey_image).save(tmp_path / name, exif=exif)
    assert open_scan(tmp_path / name).camera == "Acme Phone 3"
    Image.fromarray(grey_image).save(tmp_path / name)
    assert open_scan(tmp_path / name).camera is None
