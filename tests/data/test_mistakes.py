"""Labels and lists that would otherwise be read as something else, and the `label` job's care for corrections."""

import json
import unicodedata

import numpy as np
import pytest

from custom.command.configs import run_job
from custom.data.datalist import read_datalist
from custom.scans.phantom import Ball, make_phantom
from custom.slices.load import LoadMasksd
from tests.jobs import read_json, refused, write, write_list

SCAN, MASK = make_phantom((3.4, 3.5, 8.0))
BY_SIDE = (MASK > 0) * np.where(np.arange(len(MASK)) < len(MASK) // 2, 1, 2)[:, None, None]


def loaded(folder, scan, key, mask):
    return LoadMasksd()({"scan": scan, key: write(folder / "mask.nii", mask.astype(np.uint8), scan.affine)})["masks"]


@pytest.mark.parametrize(
    ("key", "mask", "cause"),
    [
        ("label", MASK == 2, "no mask of the lungs"),
        ("lung", MASK == 2, "no mask of the lungs"),
        ("label", 0 * MASK, "no mask of the lungs"),
        ("label", BY_SIDE, "right and left"),
        ("opacity", MASK > 0, "normally aerated"),
    ],
)
def test_a_mask_that_its_scan_contradicts(tmp_path, key, mask, cause):
    with refused(cause):
        loaded(tmp_path, SCAN, key, mask)


@pytest.mark.parametrize("ball", [Ball((200, 0, 0), 200, 40), Ball((0, 0, 0), 300, -500)])
def test_a_solid_lung_and_ground_glass_everywhere_are_labels(tmp_path, ball):
    scan, mask = make_phantom((3.4, 3.5, 8.0), [ball])
    assert loaded(tmp_path, scan, "label", mask)["opacity"].sum() == (mask == 2).sum()


def test_lists_that_would_lose_a_part(datalist, tmp_path):
    image, path = str(datalist.parent / "scans" / "p0.nii.gz"), tmp_path / "list.json"
    entry = json.dumps({"image": image, "patient": "Zoë"}, ensure_ascii=False)
    with refused("a volume under 'lesion'"):
        read_datalist(write_list(path, [{"image": image, "patient": "a", "lesion": image}]))
    path.write_text(f'{{"training": [{entry}], "training": []}}', encoding="utf-8")
    with refused("the key 'training' 2 times"):
        read_datalist(path)
    path.write_text(f"[{entry}]", encoding="cp1252")
    with refused("not UTF-8"):
        read_datalist(path)
    forms = {"training": ("NFC", image), "test": ("NFD", image.replace("p0.", "p1."))}
    splits = {
        name: [{"image": file, "patient": unicodedata.normalize(form, "Zoë")}] for name, (form, file) in forms.items()
    }
    with refused("in both 'training' and 'test'"):
        read_datalist(write_list(path, splits))


def test_label_keeps_a_correction_and_its_own_input(datalist, tmp_path):
    splits = {"training": [{"image": datalist.parent / "scans" / "p0.nii.gz", "patient": "a"}], "validation": []}
    given = write_list(tmp_path / "datalist.json", splits)
    with refused("its own input"):
        run_job("label", datalist=given, output_dir=tmp_path)
    run_job("label", datalist=given, output_dir=tmp_path / "out")
    (entry,) = read_json(tmp_path / "out" / "datalist.json")["training"]
    corrected = write(tmp_path / entry["opacity"], (MASK == 2).astype(np.uint8), SCAN.affine)
    content = corrected.read_bytes()
    run_job("label", datalist=given, output_dir=tmp_path / "out", opacity_threshold=0.2)
    assert corrected.read_bytes() == content
    assert read_json(tmp_path / "out" / "datalist.json")["training"] == [entry]
