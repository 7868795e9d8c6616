"""Set up MONAI Label or MONAI Deploy in an environment of its own if necessary, and run our app in it.

python scripts/host.py label DIRECTORY [--host ADDRESS] [--port PORT] serve a directory of images
python scripts/host.py deploy -i STUDY -o OUT [--workflow sweeps]     run the application on a DICOM study
python scripts/host.py package [--tag NAME:VERSION]                   build its container image; needs Docker
python scripts/host.py setup [label] [deploy]                         only set up; both if none is named
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from run import ROOT, get_bin_directory, run_in_environment, run_uv, set_up_environment

LOCK_DIRECTORY = ROOT / "scripts" / "hosts"
#: The only Python of MONAI Deploy's image. Holoscan 4 has no build past 3.13.
DEPLOY_PYTHON = "3.12"


def set_up_host(host: str) -> Path:
    """Return the host's environment, with the project's locked versions and the host's own on top."""
    environment = ROOT / f".venv-{host}"
    if host == "deploy" and sys.platform != "linux":
        sys.exit("MONAI Deploy runs only on Linux.")
    python = find_deploy_python(environment) if host == "deploy" else (ROOT / ".python-version").read_text().strip()
    with tempfile.TemporaryDirectory() as temporary_directory:
        set_up_environment(environment, python, [write_pins(host, Path(temporary_directory))])
    return environment


def write_pins(host: str, directory: Path) -> Path:
    """Write the merged pins of the project and the host into `directory`, and return the file."""
    host_pins = [pin for file in sorted(LOCK_DIRECTORY.glob(f"{host}*.lock")) for pin in read_pins(file)]
    overridden = {name for name, _ in host_pins}
    lines = [line for name, line in read_pins(ROOT / "requirements.lock") if name not in overridden]
    (directory / "pins.txt").write_text("\n".join([*lines, *(line for _, line in host_pins), ""]))
    return directory / "pins.txt"


def read_pins(file: Path) -> list[tuple[str, str]]:
    """Return the name and the requirement, without hashes, of each pinned package."""
    return [(match[1], match[0].strip()) for match in re.finditer(r"(?m)^([\w.-]+)==[^#\\\n]+", file.read_text())]


def find_deploy_python(environment: Path) -> str:
    """Return a Python 3.12: on the PATH or in pyenv, else whichever uv finds or downloads, else conda-forge's."""
    conda_prefix = ROOT / f".venv-python{DEPLOY_PYTHON}"
    for program in (get_bin_directory(conda_prefix) / "python", f"python{DEPLOY_PYTHON}"):
        with suppress(OSError, subprocess.CalledProcessError):
            command = [program, "-c", "import sys; print(sys.executable)"]
            variables = {**os.environ, "PYENV_VERSION": DEPLOY_PYTHON}  # pyenv's shim runs only a selected version
            return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout.strip()
    with suppress(subprocess.CalledProcessError):
        run_uv("venv", "--quiet", "--allow-existing", "--python", DEPLOY_PYTHON, environment)
        return DEPLOY_PYTHON
    if not (conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)):
        sys.exit(f"MONAI Deploy needs Python {DEPLOY_PYTHON}, and none could be fetched. Install it and try again.")
    create = [
        conda,
        "create",
        "--yes",
        "--quiet",
        "--prefix",
        str(conda_prefix),
        "--override-channels",
        "-c",
        "conda-forge",
    ]
    subprocess.run([*create, f"python={DEPLOY_PYTHON}"], check=True, stdout=sys.stderr)
    return str(get_bin_directory(conda_prefix) / "python")


def package_application(options: Sequence[str]) -> int:
    """Gather the application with its weights and requirements in one directory, and pass it to the SDK's packager."""
    environment = set_up_host("deploy")
    with tempfile.TemporaryDirectory() as temporary_directory:
        app, source = Path(temporary_directory, "app"), ROOT / "monai_fbw" / "apps" / "deploy"
        run_uv("pip", "install", "--quiet", "--python", environment, "--no-deps", "--target", app, ROOT)
        shutil.copy(source / "__main__.py", app)
        run_uv(
            *(
                "pip",
                "compile",
                "--quiet",
                "--python",
                environment,
                "--no-header",
                "--no-annotate",
                "--only-binary=:all:",
            ),
            *(
                "--constraints",
                write_pins("deploy", Path(temporary_directory)),
                "--output-file",
                app / "requirements.txt",
            ),
            *(ROOT / "setup.cfg", LOCK_DIRECTORY / "deploy.in"),
        )
        command: list[str | Path] = [get_bin_directory(environment) / "monai-deploy", "package", app]
        command += ["--config", source / "app.yaml"]
        command += [
            "--platform",
            "x86_64",
            "--source",
            LOCK_DIRECTORY / "artifacts.json",
            "--tag",
            "monai-fbw",
            *options,
        ]
        return subprocess.run(command, check=False).returncode


def main(action: str = "", *options: str) -> int:
    if action in ("label", "deploy"):
        return run_in_environment(set_up_host(action), ["python", "-P", "-m", f"monai_fbw.apps.{action}", *options])
    if action == "package":
        return package_application(options)
    if action == "setup" and set(options) <= {"label", "deploy"}:
        for host in options or ("label", "deploy"):
            set_up_host(host)
        return 0
    print(__doc__)
    return 0 if action in ("-h", "--help") else 2


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"The setup failed: see the output of {Path(error.cmd[0]).name} above.")
