"""Starts the MONAI Label server with the app."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from monai_fbw.apps.label.workarounds import patch_pydicom_imports


def main() -> None:
    """Parse the command line and serve until the process is interrupted."""
    parser = argparse.ArgumentParser("host.py label", description="Serve a directory of images with MONAI Label.")
    parser.add_argument("directory", type=Path, help="the images; labels and fine-tuned weights are stored there too")
    parser.add_argument("--host", default="127.0.0.1", help="default %(default)s; the server has no authentication")
    parser.add_argument("--port", type=int, default=8000, help="default %(default)s")
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="URL",
        help="a web page or proxy that may call the server",
    )
    arguments = parser.parse_args()
    image_directory = arguments.directory.resolve()
    if not image_directory.is_dir() or not os.access(image_directory, os.W_OK):
        parser.error(f"{arguments.directory} is not a writable directory")

    patch_pydicom_imports()
    from monailabel.config import settings
    from monailabel.main import Main
    from monailabel.utils.async_tasks.task import AsyncTask

    from monai_fbw.apps.label.server import create_server

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # MONAI Label writes into the app directory and leaves failed uploads behind, so both are temporary.
    with tempfile.TemporaryDirectory(prefix="fbw-label-") as app_directory:
        shutil.copy(Path(__file__).with_name("main.py"), app_directory)
        upload_directory = Path(app_directory, "uploads")
        upload_directory.mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(upload_directory)
        settings.MONAI_LABEL_SESSION_PATH = str(upload_directory / "sessions")
        launcher = Main()
        options = {"app": app_directory, "studies": image_directory, "host": arguments.host, "port": arguments.port}
        launcher_arguments = launcher.args_parser().parse_args(
            ["start_server", *(f"--{name}={value}" for name, value in options.items())]
        )
        launcher_arguments.uvicorn_app = create_server(arguments.host, arguments.allow_origin)
        # MONAI Label treats an image id as a path if it exists, so the working directory is an empty one.
        with chdir(tempfile.mkdtemp(dir=app_directory)):
            try:
                launcher.action_start_server(launcher_arguments)
            finally:
                AsyncTask.stop("train")


if __name__ == "__main__":
    main()
