import os
from pathlib import Path

import pytest

from custom.scans.phantom import make_phantom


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
