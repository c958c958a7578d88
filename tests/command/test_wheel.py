import os
import shutil
import subprocess
import venv

import pytest

from tests.jobs import QUICK_PRETRAIN, QUICK_TRAIN, ROOT, flags, python, read_json


@pytest.mark.skipif(not os.environ.get("WHEEL_TEST"), reason="installs everything anew: set WHEEL_TEST=1")
def test_the_wheel_runs_every_job_in_a_clean_environment(datalist, tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "output"))
    built = python("-m", "build", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr
    shutil.rmtree(source)
    venv.create(tmp_path / "venv", with_pip=True)

    def run(program, *words, **settings):
        command = [tmp_path / "venv" / "bin" / program, *words, *flags(settings)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("pip", "install", *tmp_path.glob("*.whl"))
    scan = datalist.parent / "scans" / "p0.nii.gz"
    assert "p0: moderate" in run("covid-ct", "inference", input=scan)
    assert run("python", "-c", f"from custom.api import analyse; print(analyse('{scan}')[1]['grade'])") == "moderate\n"
    run("covid-ct", "pretrain", datalist=datalist, overlay="networks/small", **QUICK_PRETRAIN)
    run("covid-ct", "train", datalist=datalist, pretrained="output/pretrain/model.pt", **QUICK_TRAIN)
    run("covid-ct", "evaluate", datalist=datalist)
    run("covid-ct", "severity", datalist=datalist, pretrained="output/pretrain/model.pt")
    run("covid-ct", "export")
    assert read_json(tmp_path / "output" / "evaluate" / "metrics.json")["mean"]["lung_dice"] > 0.9
    assert (tmp_path / "output" / "export" / "covid_ct_severity" / "docs" / "README.md").exists()
