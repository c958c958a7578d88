"""Data flows one way: a room imports only from those before it in docs/architecture.md."""

import ast
import re

import pytest

from tests.jobs import ROOT

ROOMS = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), re.M)
FILES = sorted(file.relative_to(ROOT) for file in (ROOT / "custom").rglob("*.py"))


def backward_imports(room, source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "a relative import hides its room"
            names += [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
    later = ROOMS[ROOMS.index(room) + 1 :]
    return [name for name in names if name.startswith("custom.") and name.split(".")[1] in later]


@pytest.mark.parametrize("room", sorted({file.parts[1].removesuffix(".py") for file in FILES} - {"__init__"}))
def test_no_import_points_backwards(room):
    for file in (file for file in FILES if file.parts[1].removesuffix(".py") == room):
        assert backward_imports(room, (ROOT / file).read_text(encoding="utf-8")) == [], file


@pytest.mark.parametrize(
    "source", ["import custom.knn.bank", "from custom import api", "def f():\n from custom.data.x import y"]
)
def test_a_backward_import_is_seen(source):
    assert backward_imports("measure", source)
