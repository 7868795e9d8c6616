import json
import subprocess
import sys
from pathlib import Path

import pytest
from pydicom import dcmread, uid

from tests.helpers.environment import find_program
from tests.helpers.server import write_study

#: LOINC's Estimated Weight.
WEIGHT_CODE = "11727-5"


def find_weights_g(item):
    for child in item.get("ContentSequence", ()):
        if any(concept.CodeValue == WEIGHT_CODE for concept in child.get("ConceptNameCodeSequence", ())):
            yield child.MeasuredValueSequence[0].NumericValue
        yield from find_weights_g(child)


@pytest.mark.slow
@pytest.mark.host
def test_orthanc_holds_the_report_that_chromium_corrected(tmp_path):
    files = write_study(tmp_path / "scanner", SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë")
    command = [find_program("unshare", "util-linux"), "--map-root-user", "--net", sys.executable]
    command += [Path(__file__).with_name("pacs_session.py"), find_program("ip", "iproute2")]
    command += [find_program("Orthanc", "orthanc"), find_program("storescu", "dcmtk"), find_program("chromium")]
    session = subprocess.run([*command, tmp_path, *files], capture_output=True, text=True, timeout=400)
    assert session.returncode == 0, session.stderr
    assert "Müller" not in session.stderr
    displayed_weights = json.loads(session.stdout)

    stored = [dcmread(path) for path in tmp_path.glob("stored-*.dcm")]
    assert sorted(instance.SOPClassUID for instance in stored) == sorted(
        [*[uid.UltrasoundImageStorage] * 3, uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage]
    )
    (report,) = (instance for instance in stored if instance.Modality == "SR")
    (weight_g,) = find_weights_g(report)
    assert f"{weight_g:.0f} g" == displayed_weights["corrected"] != displayed_weights["automatic"]
    assert (report.StudyInstanceUID, report.PatientName) == ("1.2.3", "Müller^Zoë")
