"""What the benchmarks share."""

import os
import subprocess
import tempfile
import time

from custom.scans.phantom import make_phantom
from custom.scans.scan import Scan
from tests.jobs import ROOT


def timed(*command):
    """The seconds and the peak megabytes of a process, from its start to its exit."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        # GNU time starts small; a child of this process would inherit its peak memory.
        done = subprocess.run(["time", "-f", "\n%M", *map(os.fspath, command)], cwd=ROOT, stdout=log, stderr=log)
        seconds = time.perf_counter() - start
        log.seek(0)
        text = log.read()
    assert done.returncode == 0, text
    return seconds, int(text.split()[-1]) / 1024


def phantom_of(size, slices):
    """The phantom on a grid of size x size x slices."""
    coarse, _ = make_phantom((340 / 256, 280 / 256, 280 / min(slices, 300)), noise_hu=25)
    hu = coarse.hu.T.repeat(size // 256, 1).repeat(size // 256, 2)[
        [k * min(slices, 300) // slices for k in range(slices)]
    ]
    return Scan(hu.T, coarse.affine * [256 / size, 256 / size, min(slices, 300) / slices, 1])


def table(header, rows):
    print("", f"| {' | '.join(header)} |", "|" + "---|" * len(header), sep="\n")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
