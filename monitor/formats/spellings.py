"""The ways of writing a date or a time of day.

A stamp's shape is its text with every digit made 0. A column has few shapes, and a shape tells at
which places the year, the month and the rest stand.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

ZEROED = bytes.maketrans(b"123456789", b"000000000")
Place = tuple[int, int]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DATES = (
    r"(?P<year>0000)(?P<mark>[-/._])(?P<month>00?)(?P=mark)(?P<day>00?)",
    r"(?P<first>00?)(?P<mark>[-/.]) ?(?P<second>00?)(?P=mark) ?(?P<third>0000|00)",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    rf"(?P<day>00?)(?:st|nd|rd|th|\.)?[-/ ]?{_NAME}[-/, ]{{0,2}}(?P<year>0000|00)",
    rf"{_NAME}[-/ ] ?(?P<day>00?)(?:st|nd|rd|th)?[-/, ]{{1,2}}(?P<year>0000|00)",
    rf"(?P<year>0000)[-/ ]{_NAME}[-/ ](?P<day>00?)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_REST = r"(?:[.,:](?P<fraction>0{1,9})0*)?)?(?: *(?P<half>[ap])\.?m\.?)?"
_CLOCK = rf"(?P<hour>00?):(?P<minute>00)(?::(?P<seconds>00){_REST}"
_ANY_CLOCK = rf"(?P<hour>00?)(?P<colon>[-:.]?)(?P<minute>00)(?:(?P=colon)(?P<seconds>00){_REST}"
_ZONE = (
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?)?"
    r"(?: ?(?P<abbreviation>[a-z]{3,4}))?(?:\[[\w/+-]+\])?"
)
_PATTERNS = [
    *(f"{_WEEKDAY}{date}(?:(?:[t_:-]|,? +(?:at |@ |- )?|){_ANY_CLOCK}{_ZONE})?" for date in _DATES),
    rf"{_WEEKDAY}{_NAME} +(?P<day>00?) {_CLOCK}{_ZONE} (?P<year>0000)",
    _CLOCK + _ZONE,
]
# Only those that mean one offset the world over, or nearly: CST and IST are left to the timezone setting.
_OFFSETS = {"utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_OFFSETS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}


@dataclass(frozen=True)
class Spelling:
    places: dict[str, Place]
    """Where the digits of each part are. `first`, `second` and `third` are a date in an unknown order."""
    month: int
    """From its name, else 0."""
    half: str
    """`a` or `p` on a 12-hour clock."""
    sign: int
    """Of the zone's digits."""
    offset: int | None
    """Hours that a zone's name adds to those digits; None if the stamp has no zone."""
    dotted: bool
    """Whether the date is written with points, which by custom put the day first."""

    @property
    def dated(self) -> bool:
        return "year" in self.places or "third" in self.places

    @property
    def clocked(self) -> bool:
        return "hour" in self.places


def spelling_of(text: str) -> Spelling | None:
    """How a cell is written, if it is a stamp."""
    return spelling(text.encode(errors="replace").translate(ZEROED)) if len(text) < 64 else None


@lru_cache(maxsize=4096)
def spelling(shape: bytes) -> Spelling | None:
    # One character for each byte, so that places hold.
    text = re.sub(rb"\xe2\x80\xaf|\xc2\xa0", lambda gap: b" " * len(gap[0]), shape).decode("latin-1").lower()
    start, end = len(text) - len(text.lstrip(" \t'")), len(text.rstrip())
    if re.fullmatch(r"[0.]+", text[start:end]) and text.count(".") < 2:
        return None
    for pattern in _PATTERNS:
        if match := re.compile(pattern).fullmatch(text, start, end):
            parts = {name: part for name, part in match.groupdict().items() if part}
            offset = 0 if "utc" in parts or "sign" in parts else _OFFSETS.get(parts.get("abbreviation", ""))
            return Spelling(
                {name: match.span(name) for name, part in parts.items() if part.isdigit()},
                _MONTHS.index(parts["name"]) + 1 if "name" in parts else 0,
                parts.get("half", ""),
                -1 if parts.get("sign") == "-" else 1,
                offset,
                parts.get("mark") == ".",
            )
    return None
