"""The strftime pattern of a stamp.

A stamp's shape is its text with every digit made 0. A column has few shapes, and a shape tells at
which places the year, the month and the rest stand.
"""

import calendar
import re
from functools import lru_cache

from bsimon.monitor.config.input import DateOrder

LONGEST = 80
_ZEROED = str.maketrans("123456789", "000000000")
_NAME = r"(?P<b>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATES = (
    r"(?P<Y>0000)(?P<mark>[-/._ ])(?P<m>00?)(?P=mark)(?P<d>00?)",
    r"(?P<first>00?)(?P<mark>[-/.]| (?=00? 0000)) ?(?P<second>00?)(?P=mark) ?(?P<third>0000|00)",
    r"(?P<Y>0000)(?P<m>00)(?P<d>00)",
    r"(?P<Y>0000)[年년] ?(?P<m>00?)[月월] ?(?P<d>00?)[日일]",
    rf"(?P<d>00?)(?:st|nd|rd|th|\.)?[-/ ]?{_NAME}[-/, ]{{0,2}}(?P<Y>0000|00)",
    rf"{_NAME}[-/ ] ?(?P<d>00?)(?:st|nd|rd|th)?[-/, ]{{1,2}}(?P<Y>0000|00)",
    rf"(?P<Y>0000)[-/ ]{_NAME}[-/ ](?P<d>00?)",
)
_WEEKDAY = r"(?:(?P<A>(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]{0,3}day)?),? )?"
_REST = r"(?P<f>[.,:]0+)?)?(?:\s*(?P<p>[ap]\.? ?m\.?))?"
_CLOCK = rf"(?P<H>00?):(?P<M>00?)(?::(?P<S>00?){_REST}"
_ANY_CLOCK = rf"(?P<H>00?)(?P<colon>[-:.h ]?)(?P<M>00|(?<=:)0)(?:(?:(?P=colon)|m)(?P<S>00|(?<=:)0)s?{_REST}"
_ZONE = r" ?(?:z|utc|gmt)?(?:[-+]00?(?::?00)?)?(?: ?[a-z]{3,4})?(?:\[[\w/+-]+\]| \([a-z ]+\))?"
_FORMS = [
    *(
        f"(?:l?dt#)?{_WEEKDAY}{date}(?:(?:[t_-]|(?<=0000):|,? +(?:at |@ |- )?|){_ANY_CLOCK}{_ZONE})?"
        for date in _DATES
    ),
    rf"{_WEEKDAY}{_NAME} +(?P<d>00?) {_CLOCK}{_ZONE} (?P<Y>0000)",
    _CLOCK + _ZONE,
]
YEARLESS = re.compile(r"(?i)\s*(?:\d\d?[-/.]\d\d?\.?|[a-z]{3} +\d\d?|\d\d?[- ][a-z]{3})[ ,t]+\d\d?:\d.*")


def pattern_of(cell: str, order: DateOrder = "dmy") -> str | None:
    """None if the cell is no stamp. A zone is written out in the pattern, which Polars reads much faster."""
    return _pattern_of(cell, order) if len(cell) <= LONGEST else None


@lru_cache(maxsize=256)
def _pattern_of(cell: str, order: DateOrder) -> str | None:
    if (match := _matched(cell.translate(_ZEROED))) is None:
        return None
    spans = {name: match.span(name) for name, part in match.groupdict().items() if part}
    letters = dict(zip(("first", "second", "third"), order.replace("y", "Y"), strict=False))
    pattern, done = "", 0
    for name, (start, end) in sorted(spans.items(), key=lambda entry: entry[1]):
        directive = "%" + (name := letters.get(name, name))
        if name in ("mark", "colon"):
            continue
        if name == "Y" and end - start < 4:
            directive = "%y"
        elif name == "H" and "p" in spans:
            directive = "%I"
        elif name == "f":
            exact = end - start - 1 in (3, 6, 9)
            directive = f"{cell[start]}%{end - start - 1}f" if exact else "%.f"
        elif name == "b" and (month := re.split(r"[\W\d]", cell[start:])[0]).title() in calendar.month_name:
            directive, end = "%B", start + len(month)
        pattern, done = pattern + cell[done:start] + directive, end
    return pattern + cell[done:]


def is_stamp(cell: str) -> bool:
    return len(cell) <= LONGEST and _matched(cell.translate(_ZEROED)) is not None


def is_unordered(cell: str) -> bool:
    return (match := _matched(cell[:LONGEST].translate(_ZEROED))) is not None and "first" in match.groupdict()


@lru_cache(maxsize=4096)
def _matched(shape: str) -> re.Match[str] | None:
    if re.fullmatch(r"\s*0*\.?0*\s*", shape):
        return None
    return next(filter(None, (re.fullmatch(rf"(?i)[\s']*{form}\s*", shape) for form in _FORMS)), None)
