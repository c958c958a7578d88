import pytest

from custom.scans.phantom import make_phantom


@pytest.fixture(scope="package")
def chest():
    """A coarse phantom, 85 x 56 x 35 with oblong pixels, so that no two axes can be swapped unseen."""
    return make_phantom((4, 5, 8))[0]
