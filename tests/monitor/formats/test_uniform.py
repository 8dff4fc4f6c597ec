"""Large blocks of like lines have a reader of their own, which must give just what the general one does."""

import random
from decimal import Decimal

import numpy as np
import pytest

from bsimon.monitor.formats import lines, uniform
from bsimon.monitor.formats.lines import Lines
from tests.support.decoding import content, feed

FORMS = {
    "csv": ("ts,pump,flow,heat\n", "{ts},p{pump},{flow},{heat}\n"),
    "keys first": ("pump\tts\tflow\theat\r\n", "p{pump}\t{ts}\t{flow}\t{heat}\r\n"),
    "quoted": ('"ts","flow","heat","pump"\n', '"{ts}","{flow}",{heat},"p, \u00e9{pump}"\n'),
    "commas": ("ts;flow;heat;pump\n", "{ts};{flow};{heat};p{pump}\n"),
    "json": ("", '{{"ts":"{ts}","pump":"p{pump}","flow":{flow},"heat":{heat}}}\n'),
    "nested": (
        "",
        '{{"ts": {epoch}.50, "pump": {pump}, "on": true, "x": null, "m": {{"a": [{flow}, {heat}]}}}}\r\n',
    ),
}
DAMAGE = [*(bytes([byte]) for byte in b'"\\,;\t #-+.e07{}[]:\n\r\0\xff'), b"", b"null", b"\xc3\xa9"]


def numbers(cells):
    block = Lines.of("\n".join([*cells, ""]).encode())
    columns = uniform.read_uniform(block, 0, [(0, len(cells[0]))], [False])
    return columns and columns[0].to_list()


def test_every_number_is_the_nearest_float():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-4, 9, 20_000)
    cells = [form % value for value in values.tolist() for form in ("%r", "%.5f", "%.17g", "%.6E", "%d")]
    ties = [(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2 for value in values[:2000]]
    cells += [f"{tie:.17e}" for tie in ties] + [f"{2**52 + whole}.5" for whole in range(100)]
    cells += ["1e-320", "1.7976931348623157e308", "0." + "3" * 400, "9" * 30, "9007199254740993", "-0.0"]
    assert numbers(cells) == list(map(float, cells))


def test_leading_zeros_do_not_make_a_number_too_long():
    cells = [f"0.000{12345678901234567 + 7 * step}" for step in range(100)]
    assert numbers(cells) == list(map(float, cells))


@pytest.mark.parametrize(
    "cell", ["", "-", "+1", "01", "1.", ".5", "1e", "1e+", "1e1234", "1 ", "1.2.3", "NaN"]
)
def test_a_block_with_anything_but_a_plain_number_is_declined(cell):
    assert numbers(["1.5", cell]) is None


@pytest.mark.parametrize("form", FORMS)
def test_sound_and_damaged_lines_read_as_they_do_in_a_small_block(form, monkeypatch):
    header, line = FORMS[form]
    rng, taken, original = random.Random(0), [], uniform.read_uniform

    def recording(*arguments):
        taken.append((columns := original(*arguments)) is not None)
        return columns

    def block(rows):
        text = "".join(
            line.format(
                ts=f"2025-03-01T10:00:{row:02}Z",
                epoch=1_750_000_000 + row,
                pump=row % 2,
                flow=rng.gauss(0, 9),
                heat=round(rng.gauss(20, 1), 2),
            )
            for row in rows
        )
        return (text.replace(".", ",") if form == "commas" else text).encode()

    monkeypatch.setattr(uniform, "read_uniform", recording)
    for trial in range(60):
        pieces = [header.encode() + block(range(4)), bytearray(block(range(4, 8)))]
        if trial:
            at = rng.choice([0, pieces[1].find(b"\n") + 1, *rng.sample(range(len(pieces[1])), 6)])
            pieces[1][at : at + rng.randrange(2)] = rng.choice(DAMAGE)
        results = []
        for least in (1, 1 << 20):
            monkeypatch.setattr(lines, "LARGE_BYTES", least)
            results.append(content(feed(map(bytes, pieces), key="pump")))
        assert results[0] == results[1], pieces[1]
        assert trial or (taken and all(taken))
