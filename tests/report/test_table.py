import os
import re
from html import unescape
from urllib.parse import unquote

import pytest
from PIL import Image

from custom.report.table import write_tables

OK = {
    "case": "first",
    "input": "scans/first.nii.gz",
    "status": "ok",
    "error": "",
    "grade": "moderate",
    "ct_score": "CT-1",
    "lung_ml": 4321.0,
    "opacity_ml": 533.2,
    "opacity_percent": 12.34,
    "high_opacity_percent": 1.2,
    "left_opacity_percent": 20.1,
    "right_opacity_percent": 5.0,
    "lesions": 7,
    "severity_score": 11,
    "flags": "A slice is missing.",
}
FAILED = {"case": "second", "input": "scans/second.zip", "status": "failed", "error": "The zip is cut short."}


def index_of(folder, rows):
    write_tables(folder, rows)
    return (folder / "index.html").read_text(encoding="utf-8")


def test_every_case_is_listed_and_only_reports_are_linked(tmp_path):
    page = index_of(tmp_path, [OK, FAILED])
    for text in "2 cases", "12.3%", "4,321 ml", "Moderate", OK["flags"], FAILED["error"], "For research use only":
        assert text in page
    assert re.findall(r'(?:href|src)="(?!data:)([^"]*)', page) == ["first/report.html", "first/thumbnail.jpg"]
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["index.html", "summary.csv"]


def test_rows_read_back_from_csv_give_the_same_page(tmp_path):
    assert index_of(tmp_path, [{key: str(value) for key, value in OK.items()}]) == index_of(tmp_path, [OK])


def test_no_rows(tmp_path):
    assert "0 cases" in index_of(tmp_path, [])


@pytest.mark.parametrize("name", ['<script>"a" & b', "javascript:x", "50% #1?", "肺 é"])
def test_names_stay_text_and_their_links_stay_relative(tmp_path, name):
    texts = dict.fromkeys(["case", "input", "flags", "error"], name)
    page = index_of(tmp_path, [OK | texts, FAILED | texts])
    (folder,) = re.findall(r'href="([\w%]+)/report.html"', page)
    assert unquote(folder) == name
    assert "<script" not in page and name in unescape(page)


def test_a_full_disk_leaves_the_old_page(tmp_path, monkeypatch):
    def full(_):
        if next(calls):
            raise OSError("No space left on device")

    calls = iter([False, True])
    old = index_of(tmp_path, [OK])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError):
        write_tables(tmp_path, [FAILED])
    assert (tmp_path / "index.html").read_text(encoding="utf-8") == old
    assert sum(path.is_file() for path in tmp_path.iterdir()) == 2


def test_a_browser_finds_the_thumbnail(tmp_path, chromium):
    case = "50% #1 é"
    (tmp_path / case).mkdir()
    Image.new("RGB", (432, 180), "magenta").save(tmp_path / case / "thumbnail.jpg")
    write_tables(tmp_path, [OK | {"case": case}])
    chromium(tmp_path / "index.html", f"--screenshot={tmp_path / 'index.png'}")
    _, (red, green, blue) = sorted(Image.open(tmp_path / "index.png").convert("RGB").getcolors(10**6))[-2]
    assert min(red, blue) > 240 and green < 15
