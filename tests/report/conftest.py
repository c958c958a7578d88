import os
import shutil
import subprocess

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from custom.scans.geometry import axial_view, voxel_ml
from custom.scans.scan import OPACITY


@pytest.fixture(scope="session")
def make_report():
    """A function from a scan and its mask to a report."""

    def make(scan, mask):
        (hu, affine), mask = axial_view(scan.hu, scan.affine), axial_view(mask, scan.affine)[0]
        ml, middle = voxel_ml(affine), mask.shape[2] // 2

        def figures(part):
            opacity = mask[part] == OPACITY
            lung = max(np.count_nonzero(mask[part]), 1)
            return {
                "lung_ml": np.count_nonzero(mask[part]) * ml,
                "opacity_ml": np.count_nonzero(opacity) * ml,
                "opacity_percent": 100 * np.count_nonzero(opacity) / lung,
                "high_opacity_percent": 100 * np.count_nonzero(hu[part][opacity] >= -200) / lung,
            }

        sides = {"right": np.s_[:middle], "left": np.s_[middle:]}
        third = len(mask) // 3
        zones = {"upper": np.s_[2 * third :], "middle": np.s_[third : 2 * third], "lower": np.s_[:third]}
        lesions = [
            {
                "side": "left" if np.mean(index[2]) > middle else "right",
                "volume_ml": len(index[0]) * ml,
                "diameter_mm": 20 * (len(index[0]) * ml * 3 / 4 / np.pi) ** (1 / 3),
                "mean_hu": float(hu[index].mean()),
                "centre_mm": apply_affine(affine, np.mean(index, axis=1)).tolist(),
            }
            for index in ndimage.value_indices(ndimage.label(mask == OPACITY)[0], ignore_value=0).values()
        ]
        return {
            "format_version": 1,
            "case": "phantom",
            **figures(...),
            **{side: figures((..., x)) for side, x in sides.items()},
            "zones": {side: {zone: figures((z, ..., x)) for zone, z in zones.items()} for side, x in sides.items()},
            "lesions": sorted(lesions, key=lambda lesion: -lesion["volume_ml"]),
            "grade": "moderate" if lesions else "none",
            "grade_reason": "There are 3 lesions or more, in no more than half of the lung.",
            "ct_score": "CT-1" if lesions else "CT-0",
            "flags": list(scan.flags),
            "run": {
                "input": "scans/phantom",
                "series": scan.series,
                "passed_over": scan.passed_over,
                "versions": {"covid_ct_severity": "0.1.0", "monai": "1.6.2", "torch": "2.13.0"},
                "weights_sha256": "0123456789abcdef" * 4,
                "settings": {},
            },
        }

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
