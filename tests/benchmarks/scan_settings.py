"""How far a scan's settings move its opacity percentage: python -m tests.benchmarks.scan_settings DATA [CHECKPOINT]"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from custom.command.configs import job_part
from custom.scans.geometry import axial_view, spacing_mm
from custom.scans.read import read_scan
from custom.scans.scan import Scan

SCANS = ["dicom/covid_left", "dicom/covid_study", "dicom/normal", "dicom/tumour/soft"]
SCANS += ["nifti/coronacases_03/image.nii.gz", "nifti/radiopaedia_9/image.nii.gz"]


def changes(hu, affine, lung):
    """The same patient under other settings, as (name, HU, scale of each axis)."""
    step_mm, pixel_mm, _ = spacing_mm(affine)
    slices, rows, columns = ndimage.find_objects(lung)[0]
    margin = round(10 / pixel_mm)
    rows, columns = (slice(max(edge.start - margin, 0), edge.stop + margin) for edge in (rows, columns))
    pad = round(70 / pixel_mm)
    yield "Field 140 mm wider", np.pad(hu, ((0, 0), (pad, pad), (pad, pad)), constant_values=-1024), (1, 1, 1)
    yield "Field cut to 10 mm around the lungs", hu[:, rows, columns], (1, 1, 1)
    for zoom in (0.75, 1.5):
        resized = np.stack([ndimage.zoom(plane, zoom, order=1, grid_mode=True, mode="nearest") for plane in hu])
        yield f"Matrix x {zoom}", resized, (1, 1 / zoom, 1 / zoom)
    for mm in (6, 8):
        if (n := round(mm / step_mm)) > 1:
            yield f"Slices {mm} mm apart", hu[n // 2 :: n], (n, 1, 1)
            yield f"Slices {mm} mm thick", hu[: len(hu) // n * n].reshape(-1, n, *hu.shape[1:]).mean(1), (n, 1, 1)
    soft = ndimage.gaussian_filter(hu, (0, 0.8 / pixel_mm, 0.8 / pixel_mm))
    yield "Softer kernel (0.8 mm blur)", soft, (1, 1, 1)
    yield "Sharper kernel (detail x 2.5)", hu + 1.5 * (hu - soft), (1, 1, 1)
    # At a given dose, the noise of a voxel falls with the root of its volume.
    noise = np.random.default_rng(0).standard_normal(hu.shape, np.float32) * np.sqrt(0.5 / pixel_mm**2 / step_mm)
    yield "Noise of 100 HU in 0.5 mm³", hu + 100 * noise, (1, 1, 1)
    yield "No neck or abdomen", hu[slices], (1, 1, 1)
    below, above = hu[: slices.start], hu[slices.stop :]
    if len(below) > 1 and len(above) > 1:
        more = round(150 / step_mm)
        ends = [
            np.pad(part, (side, (0, 0), (0, 0)), "reflect") for part, side in ((below, (more, 0)), (above, (0, more)))
        ]
        yield "150 mm more of each, mirrored", np.concatenate([ends[0], hu[slices], ends[1]]), (1, 1, 1)


def main(data, checkpoint=None):
    pipeline = job_part("inference", "pipeline", **({"checkpoint": checkpoint} if checkpoint else {}))
    table = {}
    for name in SCANS:
        scan = read_scan(Path(data, name))
        hu, affine = axial_view(scan.hu, scan.affine)
        first = pipeline({"image": Scan(hu, affine)})
        percent = first["report"].opacity_percent
        table.setdefault("As it is, %", {})[name] = f"{percent:.1f}"
        for change, values, scale in changes(hu.astype(np.float32), affine, first["mask"].clip(0, 1)):
            changed = Scan(values.round().clip(-1024).astype(np.int16), affine @ np.diag([*scale, 1]))
            moved = pipeline({"image": changed})["report"].opacity_percent - percent
            table.setdefault(change, {})[name] = f"{moved:+.1f}"
        if name.endswith("soft"):
            sharp = pipeline({"image": Path(data, name).with_name("sharp")})["report"].opacity_percent
            table["The scanner's sharp kernel"] = {name: f"{sharp - percent:+.1f}"}
    print("| |", " | ".join(name.split("/")[1] for name in SCANS), "|\n|" + "---|" * (1 + len(SCANS)))
    for change, cells in table.items():
        print(f"| {change} |", " | ".join(cells.get(name, "") for name in SCANS), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
