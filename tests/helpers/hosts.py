"""The environments of MONAI Label and MONAI Deploy, and the DICOM files that their tests use."""

import sys
from functools import partial

from tests.helpers.dicom import write_ultrasound_dicom
from tests.helpers.environment import REPOSITORY_ROOT, report_missing_dependency

#: `write_ultrasound_dicom` for a patient whose name is not ASCII.
write_scanner_dicom = partial(
    write_ultrasound_dicom,
    SpecificCharacterSet="ISO_IR 100",
    PatientName="Müller^Zoë",
    PatientID="PID-4711",
    Manufacturer="A scanner",
)


def get_host_environment(host):
    """Return the directory of the virtual environment of `label` or `deploy`, which must exist."""
    if not (environment := REPOSITORY_ROOT / f".venv-{host}").is_dir():
        report_missing_dependency(f"requires MONAI {host.capitalize()}: run python scripts/host.py setup {host}")
    return environment


def get_site_packages(host):
    """Return the site-packages directory of a host's environment."""
    return next(get_host_environment(host).glob("lib/*/site-packages"))


def get_host_command(action):
    """Return the command that a user types for `label`, `deploy` or `package`."""
    get_host_environment("deploy" if action == "package" else action)
    return [sys.executable, str(REPOSITORY_ROOT / "scripts" / "host.py"), action]
