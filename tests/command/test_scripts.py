import shutil
import subprocess

import pytest

from tests.jobs import ROOT


@pytest.mark.parametrize("script", ["bundle/run.sh", "tests/run.sh"])
def test_with_no_python_a_script_says_so_in_one_line(script, tmp_path):
    for name in ("dirname", "cat", "cksum", "cut"):
        (tmp_path / name).symlink_to(shutil.which(name))
    environment = {"PATH": str(tmp_path), "VENV": str(tmp_path / "venv")}
    done = subprocess.run(["/bin/sh", ROOT / script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: this needs Python 3.14 or later on PATH, as python3 or python3.14.\n"
