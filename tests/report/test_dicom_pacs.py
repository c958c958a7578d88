import json
import subprocess
import time

import pytest

from custom.report.dicom import write_dicom
from custom.report.result import Result
from custom.scans.phantom import make_phantom
from custom.scans.read import read_scan
from tests.scans import forms


@pytest.fixture
def orthanc(program, tmp_path):
    """A function that calls the REST API of a new, empty Orthanc.

    Debian's Orthanc cannot bind to one address, so it runs in a network namespace that has only 127.0.0.1.
    """
    isolated = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace, to keep Orthanc on loopback")
    client = [program("nsenter"), "--user", "--net", "--preserve-credentials"]
    curl = [program("curl"), "--silent", "--fail", "--noproxy", "*", "--max-time", "30", "--header", "Expect:"]
    store, settings, log = (tmp_path / f"orthanc{suffix}" for suffix in ("", ".json", ".log"))
    settings.write_text(json.dumps({"StorageDirectory": str(store), "HttpPort": 8042, "DicomServerEnabled": False}))
    log.touch()
    start = ["sh", "-c", '"$0" link set lo up && exec "$@"', program("ip"), program("Orthanc"), f"--logfile={log}"]

    def call(path, file=None):
        upload = ["--data-binary", f"@{file}"] if file else []
        command = [*client, f"--target={server.pid}", *curl, *upload, f"http://127.0.0.1:8042{path}"]
        return json.loads(subprocess.check_output(command))

    with subprocess.Popen([*isolated, *start, settings]) as server:
        try:
            deadline = time.monotonic() + 60
            while "Orthanc has started" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield call
        finally:
            server.kill()


def test_results_file_under_their_study(tmp_path, orthanc, make_report):
    phantom, mask = make_phantom((4.0, 4.0, 8.0))
    study = forms.write_dicom(tmp_path / "study", phantom, PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100")
    scan = read_scan(study)
    write_dicom(tmp_path, Result(scan, mask, make_report(scan, mask)))
    # The results go first, so that the study takes its patient from them.
    for path in tmp_path / "seg.dcm", tmp_path / "sr.dcm", *study.iterdir():
        assert orthanc("/instances", path)["Status"] == "Success"

    (filed,) = orthanc("/studies?expand")
    assert filed["PatientMainDicomTags"]["PatientName"] == "Müller^Zoë"
    series = {one["MainDicomTags"]["Modality"]: one["Instances"] for one in orthanc(f"/studies/{filed['ID']}/series")}
    assert {modality: len(found) for modality, found in series.items()} == {"CT": mask.shape[2], "SEG": 1, "SR": 1}
    stored = {instance["MainDicomTags"]["SOPInstanceUID"] for instance in orthanc("/instances?expand")}
    sr = orthanc(f"/instances/{series['SR'][0]}/simplified-tags")
    (evidence,) = sr["CurrentRequestedProcedureEvidenceSequence"]
    references = [image for one in evidence["ReferencedSeriesSequence"] for image in one["ReferencedSOPSequence"]]
    assert {image["ReferencedSOPInstanceUID"] for image in references} == stored - {sr["SOPInstanceUID"]}
