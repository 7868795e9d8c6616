"""Install the project outside the checkout, from a wheel and from a git URL, and measure an image with each.

Dependencies are resolved afresh from the wheel's own bounds, as a user's would be, and not from the lock file.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from run import ROOT, get_bin_directory, run_uv

from monai_fbw.simulation.demo import FETUS, write_planes


def check_contents(wheel: Path) -> None:
    """Exit with a message if `wheel` lacks a tracked file of the package or the bundles."""
    tracked = subprocess.check_output(["git", "ls-files", "monai_fbw", "bundles"], cwd=ROOT, text=True).splitlines()
    expected = {name if name.startswith("monai_fbw/") else f"monai_fbw/{name}" for name in tracked}
    if missing := expected - set(zipfile.ZipFile(wheel).namelist()):
        sys.exit(f"The wheel lacks {', '.join(sorted(missing))}: add them to setup.cfg.")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        head = write_planes(directory / "planes")[0]
        run_uv("build", "--quiet", "--out-dir", directory / "dist")
        (wheel,) = (directory / "dist").glob("*.whl")
        check_contents(wheel)
        run_uv("venv", "--quiet", "--python", sys.executable, directory / "env")
        for source in (str(wheel), f"git+{ROOT.as_uri()}"):
            install = ("pip", "install", "--quiet", "--no-config", "--reinstall-package", "monai_fbw")
            run_uv(*install, "--python", directory / "env", source)
            output = subprocess.check_output(
                [get_bin_directory(directory / "env") / "fbw", "measure", "--json", head], cwd=directory
            )
            hc_mm = json.loads(output)["exams"][0]["biometry_mm"]["hc"]
            if abs(hc_mm / FETUS.lengths_mm["hc"] - 1) > 0.03:
                sys.exit(f"Installed from {source}, HC is {hc_mm} mm and not {FETUS.lengths_mm['hc']:.1f}.")
            print(f"Installed from {source}: HC {hc_mm} mm")


if __name__ == "__main__":
    main()
