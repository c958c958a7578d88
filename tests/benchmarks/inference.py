"""Speed and memory of inference: python -m tests.benchmarks.inference --help"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import fire
import torch
from monai.bundle import ConfigParser
from monai.networks import convert_to_onnx

from custom.api import analyse
from custom.command.configs import job_config
from custom.command.process import take_over
from custom.networks.weights import read_weights
from custom.report.result import result_of
from custom.scans.cases import find_cases
from tests.benchmarks.timing import phantom_of, table, timed
from tests.jobs import SHIPPED, bundle_words, write
from tests.monai_label.test_server import infer, serve
from tests.scans.forms import write_dicom

SCRATCH = tempfile.TemporaryDirectory()
FOLDERS = (Path(SCRATCH.name, str(number)) for number in itertools.count())
COMMANDS = {"covid-ct": ["-m", "custom.command.cli", "inference"], "monai.bundle": bundle_words("inference")}
RANDOM_WEIGHTS = """
import sys, torch
from lungmask.resunet import UNet
torch.save(UNet(n_classes=3, padding=True, depth=5, up_mode="upsample", batch_norm=True).state_dict(), sys.argv[1])
"""


def ours(scan, command="covid-ct", repeats=3):
    runs = [
        timed(sys.executable, *COMMANDS[command], "--input", scan, "--output_dir", next(FOLDERS))
        for _ in range(repeats)
    ]
    return statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def series(data):
    yield "tumour, 30 slices of 8 mm", Path(data, "dicom/tumour/soft").resolve()
    yield "covid_left, 133 of 2 mm, JPEG", Path(data, "dicom/covid_left").resolve()
    yield "covid_study, 136 of 1.25 mm, JPEG", Path(data, "dicom/covid_study/2").resolve()
    yield "phantom, 300 of 0.9 mm", write_dicom(next(FOLDERS), phantom_of(512, 300))


def lungmask(data, venv):
    """Whole processes beside lungmask's, which has random weights and skips its post-processing."""
    weights = Path(SCRATCH.name, "random.pt")
    subprocess.run([f"{venv}/bin/python", "-c", RANDOM_WEIGHTS, weights], check=True)

    def row(name, scan):
        options = ["--modelpath", weights, "--cpu", "--nopostprocess", "--noprogress"]
        theirs, _ = timed(f"{venv}/bin/lungmask", scan, Path(SCRATCH.name, "lungs.nii.gz"), *options)
        runs = [ours(scan, command) for command in COMMANDS]
        return name, f"{theirs:.1f} s", *(f"{s:.2f} s, {theirs / s:.1f}x" for s, _ in runs), f"{runs[0][1]:.0f} MB"

    table(["Series", "lungmask", *COMMANDS, "Peak memory"], itertools.starmap(row, series(data)))


def stages(data):
    """Seconds in each part, in a process that has run once already, and of the Python call."""
    take_over()
    start_up = timed(sys.executable, "-c", "import gc; gc.disable(); import custom.command.configs; gc.freeze()")[0]

    def row(name, scan):
        parser, seconds = ConfigParser(job_config("inference", output_dir=next(FOLDERS))), Counter()
        get = parser.get_parsed_content

        def run(stage, steps, data):
            start = time.perf_counter()
            for step in steps:
                data = step(data)
            seconds[stage] = time.perf_counter() - start
            return data

        for _ in range(2):
            case = run("reading", [lambda path: {"image": find_cases(path)[0]}, *get("loading")], scan)
            done = run(
                "networks", [get("see_chest"), *get("to_chest"), get("segment")], run("slicing", get("slicing"), case)
            )
            done = run("post-processing", [get("postprocessing"), get("record")], done)
            result = result_of(done)
            run("writing", [partial(get("folders").write, next(FOLDERS), case["image"], "")], result)
        run("analyse()", [analyse], scan)
        return name, f"{start_up:.2f}", *(f"{seconds[stage]:.2f}" for stage in header)

    header = ["reading", "slicing", "networks", "post-processing", "writing", "analyse()"]
    table(["Series", "start-up", *header], itertools.starmap(row, series(data)))


def scale():
    """Cohorts of 10 and 100 scans, and the largest scan."""

    def cohort(count):
        folder, source = next(FOLDERS), write_dicom(next(FOLDERS), phantom_of(512, 40))
        for number in range(count):
            (folder / str(number)).mkdir(parents=True)
            for file in source.iterdir():
                (folder / str(number) / file.name).hardlink_to(file)
        seconds, peak = ours(folder, repeats=1)
        return f"{count} DICOM series of 512 x 512 x 40", f"{seconds:.1f}", f"{peak:.0f}"

    def largest():
        scan = phantom_of(1024, 1000)
        seconds, peak = ours(write(next(FOLDERS) / "large.nii", scan.hu, scan.affine), repeats=1)
        return "NIfTI of 1024 x 1024 x 1000", f"{seconds:.1f}", f"{peak:.0f}"

    table(["Input", "Seconds", "Peak MB"], [*map(cohort, (1, 10, 100)), largest()])


def interfaces():
    """A request to MONAI Label (needs MONAI_LABEL_VENV), and the exported networks on as many slices as ours sees."""
    import onnxruntime  # the other benchmarks run without it, as users do

    folder, sizes = next(FOLDERS), {"small": phantom_of(256, 40), "large": phantom_of(512, 300)}
    for name, scan in sizes.items():
        write(folder / "studies" / f"{name}.nii.gz", scan.hu, scan.affine)

    def warm(call, *arguments):
        call(*arguments)
        return f"{timeit.timeit(lambda: call(*arguments), number=1):.2f} s"

    with contextmanager(serve)(folder) as url:
        rows = [("MONAI Label", *(warm(infer, url, folder / "mask.nii.gz", name) for name in sizes))]
    take_over()
    network, batch = read_weights(SHIPPED).segmenter().requires_grad_(False), torch.rand(8, 3, 160, 192)
    program = torch.export.export(network, (batch,)).module()
    onnx = convert_to_onnx(network, [batch], input_names=["image"], use_trace=True)
    session = onnxruntime.InferenceSession(onnx.SerializeToString())
    runs = {"torch.export": program, "ONNX Runtime": lambda slices: session.run(None, {"image": slices.numpy()})}
    for name, run in runs.items():
        rows.append((name, *(warm(lambda n, run: [run(batch) for _ in range(n)], n, run) for n in (5, 12))))
    table(["Interface", "256 x 256 x 40", "512 x 512 x 300"], rows)


if __name__ == "__main__":
    fire.Fire({"lungmask": lungmask, "stages": stages, "scale": scale, "interfaces": interfaces})
