"""Make docs/report.png, the README's image of the report, from `fbw demo`. Needs Playwright and Chromium."""

from __future__ import annotations

import argparse
import io
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import ViewportSize, sync_playwright

from monai_fbw.apps.demo import run_demo

WIDTH_PX = 1180
MAX_BYTES = 300_000


def capture_page(page_file: Path) -> Image.Image:
    """Return the page from its top to the end of the growth chart."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=ViewportSize(width=WIDTH_PX, height=800))
        page.goto(page_file.as_uri())
        bottom = page.locator("section.columns").evaluate("section => section.getBoundingClientRect().bottom")
        full_page = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    return full_page.convert("RGB").crop((0, 0, WIDTH_PX, round(bottom) + 16))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("png", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs" / "report.png")
    png = parser.parse_args().png
    with TemporaryDirectory() as output_directory:
        run_demo(Path(output_directory))
        image = capture_page(Path(output_directory) / "exam-1.html")
    png.parent.mkdir(parents=True, exist_ok=True)
    # Speckle compresses badly, and fewer grey levels look the same.
    image.point(lambda level: level if level >= 224 else level // 6 * 6).save(png, optimize=True)
    print(f"{png}: {png.stat().st_size // 1000} kB")
    if png.stat().st_size > MAX_BYTES:
        raise SystemExit(f"The PNG is larger than {MAX_BYTES // 1000} kB.")


if __name__ == "__main__":
    main()
