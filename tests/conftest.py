import os
from pathlib import Path

import pytest

from custom.command.configs import run_job
from custom.scans.phantom import BALLS, Ball, make_phantom
from tests.jobs import QUICK_PRETRAIN, SMALL, write, write_list


@pytest.fixture(scope="session")
def phantom():
    """The default phantom and its true mask. Tests share them, so copy before changing either."""
    return make_phantom()


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("COVID_CT_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real scans: set COVID_CT_DATA to the folder that holds dicom/ and nifti/")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def datalist(tmp_path_factory):
    """Five coarse phantoms with labels: p0 to p2 for training, p3 for validation, p4 for test."""
    folder, entries = tmp_path_factory.mktemp("labelled"), []
    for number in range(5):
        scan, mask = make_phantom((3.4, 3.5, 8.0), (*BALLS[:2], Ball((-75, 20, 0), 36 + 3 * number, -400)))
        write(folder / "scans" / f"p{number}.nii.gz", scan.hu, scan.affine)
        write(folder / "labels" / f"p{number}.nii.gz", mask, scan.affine)
        entries.append(
            {"image": f"scans/p{number}.nii.gz", "label": f"labels/p{number}.nii.gz", "patient": f"p{number}"}
        )
    return write_list(folder / "list.json", {"training": entries[:3], "validation": entries[3:4], "test": entries[4:]})


@pytest.fixture(scope="session")
def pretrained(datalist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    run_job("pretrain", SMALL, input=datalist.parent / "scans", datalist=datalist, output_dir=folder, **QUICK_PRETRAIN)
    return folder / "model.pt"
