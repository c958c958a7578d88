import json

import pytest

from custom.data.datalist import read_datalist, share_of_patients
from tests.jobs import refused, write_list


@pytest.fixture
def entries(tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.nii").touch()
    return [{"image": f"{n}.nii", "opacity": f"{n}.nii", "patient": f"P{n // 2}"} for n in range(40)]


def patients(splits):
    return {name: {entry["patient"] for entry in part} for name, part in splits.items()}


def test_a_list_with_no_splits_is_split_by_patient_whatever_its_order(tmp_path, entries):
    split = patients(read_datalist(write_list(tmp_path / "a.json", {"training": entries})))
    assert [len(part) for part in split.values()] == [14, 4, 2]
    assert len(set.union(*split.values())) == 20
    assert patients(read_datalist(write_list(tmp_path / "b.json", entries[::-1]))) == split


def test_few_labelled_patients_among_many_reach_every_split(tmp_path, entries):
    for entry in entries[6:]:
        del entry["opacity"]
    splits = read_datalist(write_list(tmp_path / "a.json", entries))
    assert [sum("opacity" in entry for entry in part) for part in splits.values()] == [2, 2, 2]


def test_given_splits_stand(tmp_path, entries):
    path = write_list(tmp_path / "a.json", {"training": entries[:36], "test": entries[36:]})
    assert [len(part) for part in read_datalist(path).values()] == [28, 8, 4]
    path = write_list(tmp_path / "a.json", {"training": entries, "validation": []})
    assert [len(part) for part in read_datalist(path).values()] == [40, 0, 0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_letter_case_and_byte_order_marks_change_nothing(tmp_path, entries, encoding):
    clean = read_datalist(write_list(tmp_path / "a.json", {"training": entries[:4], "validation": entries[4:6]}))
    typed = [{f"{k.title()} ": f" .\\{v}" if k != "patient" else v.lower() for k, v in e.items()} for e in entries]
    text = json.dumps({"Train": typed[:4], "VAL": typed[4:6], "name": "study"}, indent=1).replace("\n", "\r\n")
    (tmp_path / "b.json").write_text(text, encoding)
    assert read_datalist(tmp_path / "b.json") == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda e: {"training": e[:1], "test": e[1:2]}, "patient p0 is in both 'training' and 'test'"),
        (lambda e: {"training": e[:1], "test": [{**e[0], "patient": "x"}]}, "image .* two patients"),
        (lambda e: {"training": e[:1], "validaton": e[2:3]}, "Did you mean 'validation'"),
        (lambda e: [{"image": "0.nii", "patient": 1, "lable": "0.nii"}], "Did you mean 'label'"),
        (lambda e: [{"image": "0.nii"}], "entry 1 of 'training' has no 'patient'"),
        (lambda e: [{**e[0], "image": "gone.nii"}], "gone.nii does not exist"),
        (lambda e: [{**e[0], "label": "0.nii"}], "Keep one kind"),
        (lambda e: [{**e[0], "weight": "2"}], "weight must be a number"),
        (lambda e: ["0.nii"], "must look like"),
        (lambda e: {}, "no entries"),
    ],
)
def test_a_faulty_list_is_refused(tmp_path, entries, content, cause):
    with refused(cause):
        read_datalist(write_list(tmp_path / "a.json", content(entries)))


def test_shares_are_whole_patients_nested_and_start_with_both_masks(entries):
    entries[7]["lung"] = "7.nii"
    shares = [share_of_patients(entries, fraction) for fraction in (0.01, 0.3, 0.7, 1)]
    assert [len(share) for share in shares] == [2, 12, 28, 40]
    assert entries[7] in shares[0]
    assert all(entry in shares[2] for entry in shares[1])
    with refused("at most 1"):
        share_of_patients(entries, 30)
