"""Datalists for the public data on which the shipped weights are trained and tested."""

import csv
from pathlib import Path

from custom.data.datalist import Entry, patients_of
from custom.errors import InputError
from custom.files import write_json
from custom.labels import Key

WEIGHTS = {"medseg_train": 3.0, "screening": 1.5}
"""Each of these stacks holds many patients."""
GRADED_WEIGHT = 0.05


def write_datalists(dataset_dir: Path, output_dir: Path, folds: int) -> None:
    """From `cases.csv` write `folds/0.json` and so on, and `all.json`, which trains on every patient with a volume.

    Each source's patients are dealt to the folds in turn. Of the graded patients, who have no masks, one in eight is
    for validation in every list, and `all.json` tests the same ones as the last fold.
    """
    try:
        with (dataset_dir / "cases.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
    except OSError as error:
        raise InputError(f"cannot read cases.csv in {dataset_dir}: {error.strerror}.") from error
    volumes = [row for row in rows if row["kind"] == "scan"]
    sources = dict.fromkeys(row["case"].split("_")[0] for row in volumes)
    scanned = [p for source in sources for p in patients_of([r for r in volumes if r["case"].startswith(source)])]
    graded = patients_of([row for row in rows if not row["masks"]])
    validated, graded = graded[: len(graded) // 8], graded[len(graded) // 8 :]
    tests = {f"folds/{fold}": scanned[fold::folds] + graded[fold::folds] for fold in range(folds)}
    for name, tested in {**tests, "all": graded[folds - 1 :: folds]}.items():
        splits: dict[str, list[Entry]] = {"training": [], "validation": [], "test": []}
        for row in rows:
            is_test = row["split"] == "test" or row["patient"] in tested
            split = "test" if is_test else "validation" if row["patient"] in validated else "training"
            splits[split].append(entry_of(row, dataset_dir.resolve() / "nifti" / row["case"]))
        write_json(output_dir / f"{name}.json", splits)
        print(f"wrote {output_dir / name}.json")


def entry_of(row: dict[str, str], folder: Path) -> Entry:
    files = {name: folder / f"{name}.nii.gz" for name in (Key.IMAGE, *filter(None, row["masks"].split("+")))}
    weight = WEIGHTS.get(row["case"], 1.0) if row["masks"] else GRADED_WEIGHT
    return {**files, Key.PATIENT: row["patient"], Key.WEIGHT: weight}
