"""What the names of columns suggest."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats.names import fold

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|#")
_ASIDE = re.compile(r"\(.*?\)|\[.*?\]|(?:GMT|UTC) ?[-+][\d:]+")
_TIME = {"time", "timestamp", "datetime", "date", "ts", "stamp", "epoch", "tstamp", "unixtime"}
_TIME |= {"zeit", "zeitstempel", "datum", "uhrzeit", "fecha", "hora", "tiempo", "heure", "horodatage", "tijd"}
_TIME |= {"yymmdd", "ddmmyy", "mmddyy", "hhmmss"}
_QUALIFIERS = {"utc", "gmt", "local", "unix", "iso", "elapsed", "relative", "of", "and", "day"}
_QUALIFIERS |= {"event", "sample", "source", "device", "server", "record", "log", "measurement"}
_TIME_HINTS = _TIME | {"created", "updated", "changed", "received", "uptime", "elapsed", "millis"}
_TIME_HINTS |= {"clock", "origin", "logged", "recorded", "measured", "sent", "when", "timestamps", "times"}
_TIME_UNITS = {"s": "s|secs?|seconds?|ps", "ms": "ms|msecs?|milli(s|secs?|seconds?)", "min": "mins?|minutes?"}
_TIME_UNITS |= {"us": "[uµμ](s|secs?)|micro(s|secs?|seconds?)", "ns": "ns|nsecs?|nano(s|secs?|seconds?)"}
_TIME_UNITS |= {"h": "h|hrs?|hours?"}
_PARTS = {"year": "year|yr|yy(yy)?|jahr", "month": "month|mon?|(?-i:MM)|monat", "day": "day|dy|dd?|da"}
_PARTS |= {"doy": "doy|j ?day|julian ?day|day of year", "h": "hours?|hr|hh|stunde", "hhmm": "hhmm|hr ?mn"}
_PARTS |= {"min": "minutes?|min|mn|mi|(?-i:mm)", "s": "seconds?|sec|ss", "ms": "ms|msec|milli(tm|seconds?)"}
_PART = "|".join(f"(?P<{part}>{form})" for part, form in _PARTS.items())
_ABSCISSA = re.compile(r"t([ _]?[(\[]?[mun]?s(ec)?[)\]]?)?|X_Value")
_RADIO = re.compile(
    r"(?i)(?:^|\.)(?:[rt]x_?(?:metadata|info)|gateways|hotspots|uplink_message\.settings)(?:\.|$)"
)
_ID = "( ?(id|name|no|nr|num|number|key|eui|serial|sn))"
_MACHINE = "machine|device|dev|asset|host|hostname|instance|station|trajectory|inverter|imei|mac"
_EQUIPMENT = "unit|pump|engine|motor|turbine|vehicle|equipment|stream|site|meter|client"
_PLACE = "id|key|serial|channel|sensor|node|address|location|room|line|source|run"
_PLACE += "|slave|addr|well|rack|cell|zone|rig"


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """`sampleTime (UTC)` is ("sample", "time")."""
    return tuple(word.lower() for word in _WORD.findall(_ASIDE.sub(" ", name[:200])))


def _called(pattern: str) -> Callable[[str], bool]:
    """A test of a name's words; of a nested name, those of its last part."""
    match = re.compile(pattern).fullmatch
    return lru_cache(8192)(lambda name: bool(match(" ".join(words(name.rpartition(".")[2] or name)))))


names_tag = _called(
    r"(tag|node|entity|quantity|sensor|metric|field|topic|channel|variable|signal|parameter|point|item|series|display)"
    r"( ?(name|id|path))?|(var|resource|property) ?(name|alias)|name|measurement|target"
)
_TYPED = "(double|float|int|integer|long|bool|boolean|num|numeric) value|as (double|int)"
names_typed_value = _called(_TYPED)
"""A record has the one that suits its reading."""
_names_value = _called(
    f"(tag |sensor |var |metric |measured )?(values?|val|reading)|{_TYPED}|v|state|payload|amount"
    "|(mess)?wert|valeur|valore?|waarde"
)
_names_quality = _called(r"(data |opc |value )?(quality|status)( ?code)?|q|(is )?(good|valid)")
names_remark = _called(
    r"(data ?)?(type|units?)( code)?|table|result|qos|retain|seq|questionable|substituted|validity"
    r"|interval|annotated|itemid|(sequence|message) .*|.* id"
)
names_state = _called(r"((operating|operation|op) )?(state|mode|regime|phase)( (id|name|no|nr|number))?")
names_machine = _called(f"({_MACHINE}){_ID}*|({_EQUIPMENT}){_ID}+")
"""Hardly anything but a machine is called so."""
names_equipment = _called(f"({_MACHINE}|{_EQUIPMENT}|{_PLACE}){_ID}*")
"""A column called so may tell machines apart, but may as well hold a reading or a state."""
names_index = _called("index|idx")
"""Of a row or, if its values come again, of a machine."""
names_angle = _called(r"(.* )?(wind ?dir|wd|dir|direction|heading|azimuth|yaw|angle|phase|phi|psi|chi)( .*)?")
names_frame = _called("f ?(port|cnt)|dr|adr|confirmed")
"""Beside a gateway's account, these are of the LoRaWAN frame."""
names_nanoseconds = _called("ns|nsecs?|nanos|nanosec(onds)?|offset in nanos")
_names_number = _called(
    r"#|unnamed \d+|(row|record|entry|seq|sequence)( (no|nr|num|number))?|recno|idx|index"
)


@lru_cache(maxsize=8192)
def time_unit_in(text: str) -> str | None:
    own = words(re.sub(r"[()\[\]]", " ", text))
    return next(
        (unit for word in own for unit, form in _TIME_UNITS.items() if re.fullmatch(form, word)), None
    )


@lru_cache(maxsize=8192)
def names_time(name: str) -> bool:
    """Whether the name says that this is the time of the row, as `cycle_time` does not."""
    own = set(words(_ASIDE.sub("", name).rpartition(".")[2]))
    return bool(own & _TIME) and all(map(time_unit_in, own - _TIME - _QUALIFIERS))


@lru_cache(maxsize=8192)
def hints_at_time(name: str) -> bool:
    return not _TIME_HINTS.isdisjoint(words(name)) or name.endswith(("_at", "At")) or names_abscissa(name)


@lru_cache(maxsize=8192)
def time_part(name: str) -> str | None:
    """Which part of a date or a clock the column holds, if it is called after one."""
    match = re.fullmatch(rf"(?i)(?:.*\.|#)?(?:{_PART})(?: ?\(.*)?", name[:200])
    return match.lastgroup if match else None


def names_abscissa(name: str) -> bool:
    """`t` is time in a laboratory, but `T` is a temperature."""
    return bool(_ABSCISSA.fullmatch(name)) or words(name) in (("elapsed",), ("millis",), ("micros",))


def names_counter(name: str) -> bool:
    """Whether the name is that of a row number or an id. `Id` alone is a motor's direct-axis current."""
    return _names_number(name) or (words(name)[-1:] == ("id",) and name != "Id")


def hints_at_counter(name: str) -> bool:
    return not {"step", "frame", "cycle", "sample", "counter", "iteration", "tick"}.isdisjoint(words(name))


def names_value(name: str) -> bool:
    return _names_value(name) or name == "values.0"


def names_quality(name: str) -> bool:
    return _names_quality(re.sub(r"(?i)\.(?:code|symbol)$", "", name))


def names_radio(name: str) -> bool:
    """Whether this is a LoRaWAN gateway's account of a message, rather than the message."""
    return bool(_RADIO.search(name))


def label_columns(fields: FieldsConfig) -> frozenset[str]:
    """The folded names of the columns that the user gave a part other than that of a number."""
    given = filter(None, (fields.time, fields.key, fields.state, fields.tag))
    return frozenset(fold(part) for name in given for part in (name, *name.split(",")))


def text_rule(fields: FieldsConfig) -> Callable[[str], bool]:
    """Which columns may be labels or times, by their names alone: numbers would lose digits."""
    return partial(_may_be_text, frozenset(label_columns(fields)))


@lru_cache(maxsize=8192)
def _may_be_text(given: frozenset[str], name: str) -> bool:
    return fold(name) in given or any(test(name) for test in (hints_at_time, names_tag, names_machine))
