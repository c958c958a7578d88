import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from custom.measure.figures import measure
from custom.pipeline.steps import RecordRund


@pytest.fixture(scope="session")
def make_report():
    """A function from a scan and its mask to a report."""

    def make(scan, mask):
        report = replace(measure(mask, scan.hu, scan.affine), case="phantom", flags=list(scan.flags))
        data = {"scan": scan, "input": "scans/phantom", "report": report}
        return RecordRund("0123456789abcdef" * 4, {}, [])(data)["report"]

    return make


@pytest.fixture(scope="session")
def program():
    """A function that finds a program on PATH, or skips the test."""
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name} on PATH")


@pytest.fixture
def chromium(program, tmp_path):
    """A function that opens a file in headless Chromium with further options."""
    command = [program("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += [f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    return lambda page, *options: subprocess.run(
        [*command, *options, page.as_uri()], check=True, capture_output=True, timeout=120
    )
