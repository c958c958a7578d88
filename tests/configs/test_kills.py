"""Jobs that run side by side into one folder, and are killed at seeded moments."""

import gzip
import hashlib
import json
import os
import random
import subprocess
import sys

import pytest
import torch

from custom.scans.phantom import make_phantom
from tests.jobs import QUICK_TRAIN, ROOT, read_json, read_rows, write
from tests.scans.forms import write_dicom, write_zip

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# One import serves all. Each child kills itself at its nth change to a file, so the moments do not depend on the clock.
RUNNER = """
import json, os, signal, sys
from custom.command.configs import run_job

for group in json.loads(sys.argv[1]):
    children = []
    for job, settings, lives in group:
        if not (child := os.fork()):
            left = [lives]
            def hook(event, arguments):
                writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
                if writing or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
                    left[0] -= 1
                    if left[0] == 0:
                        os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(hook)
            try:
                run_job(job, **settings)
            except Exception as error:
                print(repr(error), file=sys.stderr)
                os._exit(1)
            os._exit(0)
        children.append(child)
    print("exits", json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]), flush=True)
    input()
"""


def rounds(groups, temporary):
    """Yield the exit codes of each group of jobs, while nothing runs."""
    temporary.mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", RUNNER, json.dumps(groups, default=str)]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as runner:
        for line in runner.stdout:
            if "exits " in line:
                yield json.loads(line.rpartition("exits ")[2])
                print(file=runner.stdin, flush=True)
    assert runner.returncode == 0


def assert_whole(folder):
    for file in (file for file in folder.rglob("[!.]*.*") if not {".draft", ".written"} & set(file.parts)):
        match file.suffix:
            case ".gz":
                gzip.decompress(file.read_bytes())
            case ".json":
                read_json(file)
            case ".html":
                assert file.read_text().endswith("</html>")
            case ".csv":
                assert all(None not in row.values() for row in read_rows(file))
            case ".pt":
                torch.load(file)


def test_inference_loses_nothing(tmp_path):
    scan, out, rng = make_phantom((3.4, 3.5, 8.0))[0], tmp_path / "out", random.Random(0)
    nifti = write(tmp_path / "a.nii", scan.hu, scan.affine)
    zipped = write_zip(tmp_path / "b.zip", write_dicom(tmp_path / "dicom", scan, PatientName="Zebedee"))

    def both(number, lives):
        return [
            ("inference", {"input": x, "output_dir": out, "min_lesion_ml": number}, lives()) for x in (nifti, zipped)
        ]

    groups = [both(1, int), *(both(2 + k, lambda: rng.randint(1, 75)) for k in range(8)), both(1, int)]
    exits = []
    for codes in rounds(groups, tmp_path / "tmp"):
        exits.append(codes)
        assert_whole(out)
        for case in (out / "a", out / "b"):
            if len(exits) == 1:
                (case / "notes.txt").write_text("seen")
            assert (case / "notes.txt").read_text() == "seen"
            # Between the old report and the new one, the new one waits in the draft.
            report = read_json(next(x for x in (case / "report.json", case / ".draft" / "report.json") if x.exists()))
            if (case / "report.json").exists():
                assert hashlib.sha256((case / "mask.nii.gz").read_bytes()).hexdigest() == report["run"]["mask_sha256"]
        assert not [
            file for file in (tmp_path / "tmp").rglob("*") if file.is_file() and b"Zebedee" in file.read_bytes()
        ]
    assert exits[0] == exits[-1] == [0, 0]
    assert {code for codes in exits for code in codes} == {0, -9}
    assert [(row["case"], row["status"]) for row in read_rows(out / "summary.csv")] == [("a", "ok"), ("b", "ok")]
    assert not list(out.rglob("*.kept-*"))


def test_training_ends_as_an_unbroken_run_does(datalist, tmp_path):
    rng, settings = random.Random(0), {"datalist": datalist, **QUICK_TRAIN, "max_epochs": 6, "overwrite": True}
    broken, unbroken = ({**settings, "output_dir": tmp_path / name} for name in ("broken", "unbroken"))
    groups = [[("train", broken, rng.randint(20, 60)) for _ in range(2)] for _ in range(2)]
    groups.append([("train", broken, 0), ("train", unbroken, 0)])
    exits = []
    for codes in rounds(groups, tmp_path / "tmp"):
        exits += codes
        assert_whole(tmp_path / "broken")
    assert set(exits) == {0, -9} and exits[-2:] == [0, 0]
    one, other = (torch.load(tmp_path / name / "model.pt") for name in ("broken", "unbroken"))
    torch.testing.assert_close(one, other, rtol=0, atol=0)
