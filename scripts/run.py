"""Set up the project's environment if need be, and run a command in it.

    python scripts/run.py fbw demo
    python scripts/run.py pytest

Any recent Python starts this. uv then finds or fetches the one in `.python-version` and installs the locked versions.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def get_bin_directory(environment: Path) -> Path:
    """Return the directory of a virtual environment's executables."""
    return environment / ("Scripts" if os.name == "nt" else "bin")


def run_uv(*arguments: str | Path) -> None:
    """Run uv, which is installed into `.venv-uv` if the machine has none."""
    uv_environment = ROOT / ".venv-uv"
    if not (shutil.which("uv") or shutil.which("uv", path=get_bin_directory(uv_environment))):
        venv.create(uv_environment, with_pip=True)
        subprocess.run(
            [get_bin_directory(uv_environment) / "python", "-m", "pip", "install", "--quiet", "uv"], check=True
        )
    program = shutil.which("uv") or get_bin_directory(uv_environment) / "uv"
    # The system's certificates, as pip uses, so that a hospital's proxy is trusted.
    subprocess.run(
        [program, *arguments], check=True, cwd=ROOT, stdout=sys.stderr, env={"UV_SYSTEM_CERTS": "1", **os.environ}
    )


def set_up_environment(environment: Path, python: str, requirements: Sequence[Path]) -> None:
    """Make an environment hold exactly these pinned requirements and this checkout. Returns at once if it does."""
    expected_digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*requirements, ROOT / "setup.cfg"]))
    expected_digest.update(f"{python} {ROOT}".encode())
    stamp = environment / "installed.sha256"
    if stamp.exists() and stamp.read_text() == expected_digest.hexdigest():
        return
    run_uv("venv", "--quiet", "--allow-existing", "--python", python, environment)
    run_uv("pip", "sync", "--python", environment, *requirements)
    run_uv("pip", "install", "--quiet", "--python", environment, "--no-deps", "--editable", ROOT)
    stamp.write_text(expected_digest.hexdigest())


def run_in_environment(environment: Path, command: Sequence[str]) -> int:
    """Run `command` with the environment activated. On POSIX it replaces this process; else return its exit status."""
    path = os.pathsep.join([str(get_bin_directory(environment)), os.environ["PATH"]])
    if (program := shutil.which(command[0], path=path)) is None:
        sys.exit(f"No such command: {command[0]}")
    variables = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(environment)}
    if os.name == "posix":  # signals then reach the command itself
        os.execve(program, list(command), variables)
    return subprocess.run([program, *command[1:]], env=variables, check=False).returncode


if __name__ == "__main__":
    set_up_environment(ROOT / ".venv", (ROOT / ".python-version").read_text().strip(), [ROOT / "requirements.lock"])
    sys.exit(run_in_environment(ROOT / ".venv", sys.argv[1:]) if sys.argv[1:] else 0)
