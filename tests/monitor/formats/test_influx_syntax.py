"""The scanner of Influx lines, against the grammar as a regular expression has it."""

import random

import numpy as np
import pytest

from bsimon.monitor.formats.influx_syntax import IDLE, UNSOUND, WIDE, parts_of, text_at
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.inference.text_format import INFLUX_LINE

SOUND = [
    rb"pump flow=1",
    rb'pump,site=a\ b,unit="7 flow=-1.5e3,runs=12i,on=t,note="a, \"b\" c=d" 1700000000000000000',
    rb" a\,b,c\==d e\ f=1u,g=.5  -12 ",
]
DAMAGE = [*(bytes([byte]) for byte in b'"\\,= \t\r#-.e0iu'), b"", "\u00e9".encode()]


def block(lines):
    return Lines.of(b"\n".join([*lines, b""]))


@pytest.mark.parametrize("seed", range(3))
def test_it_accepts_just_the_lines_that_the_grammar_does(seed):
    rng, lines = random.Random(seed), []
    for _ in range(5000):
        line = rng.choice(SOUND)
        for _ in range(rng.randint(0, 3)):
            at = rng.randint(0, len(line))
            line = line[:at] + rng.choice(DAMAGE) + line[at + rng.choice((0, 0, 1, 1, 99)) :]
        lines.append(line)
    idle = np.array([line.strip()[:1] in (b"", b"#") for line in lines])
    sound = np.array([INFLUX_LINE.match(line) is not None for line in lines]) & ~idle

    counts = parts_of(block(lines), 100).counts

    assert 0.2 < sound.mean() < 0.8
    assert np.array_equal(np.minimum(counts, 1), np.select([idle, sound], [IDLE, 1], UNSOUND))


def test_it_finds_each_part_of_the_sound_lines_and_nothing_of_the_others():
    lines = block([SOUND[1], b"pump a=1,b=2,c", b"pump a=1,b=1,c=1,d=1,e=1,f=1,g=1", b"# a=1", SOUND[2]])

    parts = parts_of(lines, 6)

    assert parts.counts.tolist() == [4, UNSOUND, WIDE, IDLE, 2]
    assert text_at(lines, parts.series[[0, 4]]).to_list() == [r'pump,site=a\ b,unit="7', r"a\,b,c\==d"]
    assert text_at(lines, parts.stamps[[0, 4]]).to_list() == ["1700000000000000000", "-12"]
    assert text_at(lines, parts.names).to_list() == ["flow", "runs", "on", "note", r"e\ f", "g"]
    assert text_at(lines, parts.values).to_list() == ["-1.5e3", "12", "t", r"a, \"b\" c=d", "1", ".5"]
    np.testing.assert_array_equal(parts.numbers, [-1500, 12, np.nan, np.nan, 1, np.nan])
