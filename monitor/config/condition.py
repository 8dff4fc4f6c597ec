"""One comparison on a column, as people write it: `load > 0`."""

import math
import re
from dataclasses import dataclass

from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats.units import SWITCHES

_COMPARISON = re.compile(r"(.+?)\s*(<=|>=|==|!=|<|>|=)\s*([^<>=!]+)", re.DOTALL)
_SEVERAL = re.compile(r"[<>=].*(\s(and|or)\s|[&|]).*[<>=]", re.IGNORECASE)


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    """One of <, <=, >, >=, == and !=."""
    value: str

    @property
    def number(self) -> float:
        """The value as a reading. NaN if it is text."""
        try:
            return float(self.value)
        except ValueError:
            return SWITCHES.get(self.value.lower(), math.nan)

    def is_on_states(self, fields: FieldsConfig) -> bool:
        return fields.state is not None and self._names(fields.state)

    def check(self, fields: FieldsConfig) -> None:
        """Raises ValueError if the comparison cannot be made on input with these fields."""
        if any(name and self._names(name) for name in (fields.key, fields.time)):
            raise ValueError(f"{self.column!r} is the key or the time; compare a reading or the state")
        is_label = self.is_on_states(fields) and self.operator in ("==", "!=")
        if not (math.isfinite(self.number) or is_label):
            raise ValueError(
                f"{self.value[:60]!r} is not a number, true or false; "
                "text can be compared only with the state column, by == or !="
            )

    def _names(self, name: str) -> bool:
        return name.casefold().split() == self.column.casefold().split()


def parse_condition(text: str) -> Condition:
    """Raises ValueError with a message fit for a user."""
    match = _COMPARISON.fullmatch(text.strip()[:1_000])
    column = _unquoted(match[1]) if match else ""
    is_garbled = bool(match and column == match[1] and re.search(r"[<>=]|!$", column))
    if not match or not column or is_garbled or _SEVERAL.search(text[:1_000]):
        raise ValueError(f"{text[:60]!r} is not one comparison of a column with a value, such as 'load > 0'")
    return Condition(column, "==" if match[2] == "=" else match[2], _unquoted(match[3]))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`" else text
