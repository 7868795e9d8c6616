"""The command line of `fbw serve`. It imports the server only when the command runs."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai_fbw.apps.server.settings import Settings, parse_destination
from monai_fbw.errors import UsageError

_EXTRA_MODULES = ("fastapi", "filelock", "pynetdicom", "python_multipart", "uvicorn")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the server's own options to the `serve` sub-command."""

    def add_setting(option: str, name: str, metavar: str, summary: str) -> None:
        default = getattr(Settings, name)
        summary = f"{summary} (default: {default})"
        parser.add_argument(option, dest=name, type=type(default), default=default, metavar=metavar, help=summary)

    parser.add_argument("data_directory", type=Path, metavar="DATA_DIR", help="the directory that holds the studies")
    add_setting("--port", "port", "N", "the port of the pages")
    add_setting("--dicom-port", "dicom_port", "N", "the port that scanners send to")
    add_setting("--ae-title", "ae_title", "TITLE", "this server's AE title")
    parser.add_argument("--send-to", metavar="AE@HOST:PORT", help="the PACS that reports are sent to")
    parser.add_argument("--auto-send", action="store_true", help="send each report without review")
    add_setting("--study-timeout", "study_timeout_s", "SECONDS", "measure a study this long after its last image")
    add_setting("--max-upload-mb", "max_upload_mb", "MB", "the largest upload or DICOM instance")
    add_setting("--host", "host", "ADDRESS", "the address of the pages; any but loopback requires --token-file")
    parser.add_argument(
        "--host-name", dest="host_names", action="append", metavar="NAME", help="a name that browsers use; repeatable"
    )
    parser.add_argument("--token-file", type=Path, metavar="FILE", help="a file that holds the pages' access token")
    add_setting("--dicom-host", "dicom_host", "ADDRESS", "the address for DICOM; any but loopback requires --allow-ae")
    parser.add_argument(
        "--allow-ae",
        dest="calling_ae_titles",
        action="append",
        metavar="TITLE",
        help="a scanner's AE title; repeatable",
    )


def run_command(
    *,
    send_to: str | None,
    token_file: Path | None,
    host_names: list[str] | None,
    calling_ae_titles: list[str] | None,
    **options: Any,
) -> int:
    """Serve until interrupted, with the parsed options of `add_arguments`, and return the exit status.

    Raises:
        UsageError: An option is wrong, or the `server` extra is not installed.
        InputError: The data directory or a port cannot be used.
    """
    settings = Settings(
        send_to=None if send_to is None else parse_destination(send_to),
        token=None if token_file is None else _read_token(token_file),
        host_names=tuple(host_names or ()),
        calling_ae_titles=tuple(calling_ae_titles or ()),
        **options,
    )
    if not all(map(find_spec, _EXTRA_MODULES)):
        raise UsageError("fbw serve requires the server extra: pip install 'monai_fbw[server]'")
    from monai_fbw.apps.server.application import run_server

    run_server(settings)
    return 0


def _read_token(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise UsageError(f"Cannot read --token-file {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"Cannot read --token-file {path}: it is not UTF-8 text.") from None
