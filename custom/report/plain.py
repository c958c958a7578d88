"""A `Report` as the plain values of `report.json`, and back."""

from dataclasses import asdict, fields, is_dataclass
from itertools import zip_longest
from typing import Any, Union, get_args, get_origin

from custom.flags import Flag
from custom.measure.report import Report

FORMAT_VERSION = 1
OPTIONAL = ("case", "knn", "run")


def to_plain(report: Report) -> dict[str, Any]:
    flags = {"flags": [flag.text for flag in report.flags], "flag_codes": [str(flag.code) for flag in report.flags]}
    content = {"case": report.case, "format_version": FORMAT_VERSION, **asdict(report), **flags}
    return {name: value for name, value in content.items() if value or name not in OPTIONAL}


def from_plain(content: dict[str, Any]) -> Report:
    """A flag that was stored without a code gets an empty one."""
    flags = zip_longest(content.get("flag_codes", []), content["flags"], fillvalue="")
    return _typed(Report, {**content, "flags": [Flag(*flag) for flag in flags]})


def _typed(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    origin, inner = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{one.name: _typed(one.type, value[one.name]) for one in fields(kind) if one.name in value})
    if origin is list:
        return [_typed(inner[0], item) for item in value]
    if origin is dict:
        return {name: _typed(inner[1], item) for name, item in value.items()}
    return _typed(inner[0], value) if origin is Union else value
