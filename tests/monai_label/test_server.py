"""Real MONAI Label on loopback, asked what 3D Slicer asks of it."""

import email
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from custom.command.configs import run_job
from custom.networks.weights import read_weights
from tests.jobs import SHIPPED, load, read_json, write
from tests.scans.forms import turned

NAME = "covid_ct_severity"
VENV = os.environ.get("MONAI_LABEL_VENV")
pytestmark = pytest.mark.skipif(not VENV, reason="needs MONAI Label: run sh tests/monai_label/run.sh")


def curl(url, *options):
    return subprocess.run(["curl", "-sS", "--fail-with-body", *options, url], capture_output=True, check=True).stdout


def serve(folder):
    """Start a server on the scans in `folder`/studies, and yield its address."""
    # MONAI Label starts a process for each GPU that it counts. This makes two of none.
    (shim := folder / "bin" / "torchrun").parent.mkdir()
    shim.write_text(f'#!/bin/bash\nexec {VENV}/bin/torchrun "${{@/--nproc_per_node=0/--nproc_per_node=2}}"\n')
    shim.chmod(0o755)
    environment = {
        **os.environ,
        "PATH": f"{shim.parent}:{VENV}/bin:{os.environ['PATH']}",
        "HOME": str(folder),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    environment.pop("PYTHONPATH", None)
    options = {"cwd": folder, "env": environment}
    subprocess.run(
        ["monailabel", "apps", "--download", "--name", "monaibundle", "--output", "apps"], check=True, **options
    )
    run_job("export", output_dir=folder / "apps" / "monaibundle" / "model")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = f"monailabel start_server --host 127.0.0.1 --port {port} --app apps/monaibundle --studies studies"
    command += f" --conf models {NAME} --conf zoo_source ngc --conf sam2 false"
    with subprocess.Popen(command.split(), start_new_session=True, **options) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            curl(f"{url}/info/", "--retry", "120", "--retry-connrefused", "--retry-delay", "1")
            yield url
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def server(phantom, tmp_path):
    scan = turned(phantom[0], (2, 0, 1), (-1, 1, -1))
    write(tmp_path / "studies" / "chest.nii.gz", scan.hu, scan.affine)
    yield from serve(tmp_path)


def slicers_params(url, section):
    """As `getParamsFromConfig` of Slicer's plugin makes them: every option of the server, with the first of a list."""
    options = json.loads(curl(f"{url}/info/"))[section][NAME]["config"]
    return {"client_id": "user-xyz"} | {
        name: value[0] if isinstance(value, list) else value for name, value in options.items()
    }


def infer(url, path, image="chest", **more):
    """The reply's figures. Its mask goes to `path`."""
    wanted = {"result_extension": "".join(path.suffixes), "result_dtype": "uint8"}
    params = json.dumps(slicers_params(url, "models") | wanted | more)
    reply = curl(f"{url}/infer/{NAME}?image={image}", "--include", "--form", f"params={params}")
    figures, mask = email.message_from_bytes(reply.partition(b"\r\n")[2]).get_payload()
    path.write_bytes(mask.get_payload(decode=True))
    return json.loads(figures.get_payload())


def train(url, **more):
    params = slicers_params(url, "trainers")
    assert (params["run_id"], params["multi_gpu"]) == ("", True)
    curl(f"{url}/train/{NAME}", "--json", json.dumps(params | more))
    deadline = time.monotonic() + 600
    while (status := json.loads(curl(f"{url}/train/")))["status"] in ("SUBMITTED", "RUNNING"):
        assert time.monotonic() < deadline
        time.sleep(1)
    assert status["status"] == "DONE", status["details"]


def test_infer_correct_train_and_infer_again(server, tmp_path):
    assert json.loads(curl(f"{server}/info/"))["models"][NAME]["labels"] == {"lung": 1, "opacity": 2}

    def assert_equal_to_the_command(folder, checkpoint):
        figures = infer(server, tmp_path / "served.nii.gz")
        run_job("inference", input=tmp_path / "studies" / "chest.nii.gz", checkpoint=checkpoint, output_dir=folder)
        served, own = nibabel.load(tmp_path / "served.nii.gz"), nibabel.load(folder / "chest" / "mask.nii.gz")
        np.testing.assert_allclose(served.affine, own.affine, atol=1e-3)
        assert np.array_equal(served.dataobj, own.dataobj)
        report = read_json(folder / "chest" / "report.json")
        assert all(
            figures[name] == report[name]
            for name in (
                "grade",
                "lung_ml",
                "opacity_percent",
                "left",
                "lesions",
                "flag_codes",
                "lobes",
                "severity_score",
            )
        )
        infer(server, tmp_path / "lobes.nrrd", volume="lobes")  # Slicer asks for NRRD
        lobes = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "lobes.nrrd")).T
        assert np.array_equal(lobes, load(folder / "chest" / "lobes.nii.gz"))
        return figures

    before = assert_equal_to_the_command(tmp_path / "before", SHIPPED)
    # All opacity goes: training mirrors its slices, so it cannot learn that the same ball counts on one side only.
    mask = load(tmp_path / "served.nii.gz").clip(max=1)
    corrected = write(tmp_path / "corrected.nii.gz", mask, nibabel.load(tmp_path / "served.nii.gz").affine)
    curl(f"{server}/datastore/label?image=chest&tag=final", "-X", "PUT", "--form", f"label=@{corrected}")

    train(server, max_epochs=10)
    models = Path(tmp_path, "apps", "monaibundle", "model", NAME, "models")
    assert read_weights(models / "exported.pt").sha256 == read_weights(SHIPPED).sha256
    after = assert_equal_to_the_command(tmp_path / "after", models / "model.pt")
    for side in ("right", "left"):
        assert after[side]["opacity_ml"] < 0.85 * before[side]["opacity_ml"]
    assert after["lung_ml"] == pytest.approx(before["lung_ml"], rel=0.05)

    # With no GPU, this takes the way that several would: through torchrun, here with two CPU processes.
    tuned = read_weights(models / "model.pt").sha256
    train(server, max_epochs=1, force_multi_gpu=True)
    assert read_weights(models / "model.pt").sha256 != tuned
