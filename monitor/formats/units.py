"""Words and units in cells. Tools that print units also scale them: 900 W, then 1.2 kW."""

import re
from math import nan

SWITCHES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
_PREFIXES = {"n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3, "K": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SCALED = "W Wh VA var VAr V A Ah Hz Pa bar B b bit B/s b/s bit/s bps Bps s g m J N Nm L l \u03a9 S/cm"
_PLAIN = "hPa psi rpm RPM ppm ppb dB dBm lx lux pH C F ° deg m/s mm/s km/h mph l/min L/min m³/h m3/h %H %RH"
_PLAIN += (
    " degC degF inHg mmHg inH2O mmH2O psig psia barg atm Torr gpm GPM cfm CFM lpm sccm slm l/s L/s l/h L/h"
)
_PLAIN += (
    " Nm3/h Nm³/h m3/s m³/s m3 m³ kg/h kg/s t/h t lb lbs lbf ft in/s ft/s kn kt gal hp NTU ug/m3 mg/m3 W/m2"
)
_PLAIN += " fps pps iops IOPS ohm Ohm kg/m3 kg/m³ m/s² m/s2 rad rad/s mm/h"
_UNITS = {prefix + base: (base, scale) for base in _SCALED.split() for prefix, scale in _PREFIXES.items()}
_UNITS |= {unit: (unit, 1.0) for unit in (*_PLAIN.split(), "req/s", "ops/s", "µg/m³", "mg/L", "W/m²")}
_UNITS |= {"cm": ("m", 0.01), "K": ("", 1e3), "k": ("", 1e3), "Mil": ("", 1e6), "Bil": ("", 1e9)}
for _name, _seconds in (("sec", 1), ("min", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)):
    _UNITS[_name] = _UNITS[_name + "s"] = ("s", _seconds)

QUANTITY = (
    rf"^\s*([-+\u2212]?[0-9]+(?:[.,][0-9]{{3}})*(?:[.,][0-9]+)?)\s?({'|'.join(map(re.escape, _UNITS))})\s*$"
)


def base_of(unit: str) -> str | None:
    """The unit without its prefix, which is empty for a plain count. None if it is unknown."""
    return _UNITS[unit][0] if unit in _UNITS else None


def scale_of(unit: str, wanted: str | None) -> float:
    """What a number in a known unit is multiplied by. NaN if the wanted unit measures something else."""
    base, scale = _UNITS[unit]
    other, divisor = _UNITS.get(wanted or "", (base, 1.0))
    return scale / divisor if other == base else nan
