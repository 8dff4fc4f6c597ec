"""Feeds damaged input to every way of reading: `python -m tests.monitor.reading.fuzz SECONDS [FIRST_SEED]`.

It is no part of the test suite. It prints one seed for each place that raised anything but a `UserError`, and
each seed that was slow. Memory is capped, and a seed that hangs ends the run.
"""

import faulthandler
import json
import random
import resource
import sys
import time
import traceback
import warnings
from contextlib import suppress
from itertools import count

import numpy as np

from bsimon.monitor.errors import UserError
from tests.monitor.formats.test_sparkplug import SAMPLES as SPARKPLUG
from tests.monitor.formats.test_telegraf import METRICS, as_json, as_lines
from tests.monitor.inference.test_records import AROUND, MESSAGES
from tests.monitor.reading.test_decoder import SAMPLES, SPLINTERS
from tests.monitor.reading.test_fleets import arbitrary
from tests.support.decoding import decoder, json_lines, read

MEMORY_BYTES = 2 << 30
SLOW_SECONDS = 2
TEXTS = [
    *SAMPLES,
    *(json_lines(own[:6]).encode() for own in MESSAGES.values()),
    *(own.encode()[-1500:] for own in AROUND.values()),
    *(form(METRICS[:20]).encode() for form in (as_json, as_lines)),
    b"# precision: m\n" + as_lines(METRICS[:9]).encode(),
    b'\0\0\0\0\1{"heat": 1}\n' * 3,
    b"a,b\n" + b"1,2\n" * 25 + b"Summary\nMean,3\n25,50\n",
    b"Year,Month,Day,Hour,host,dir,p\n" + b"2025,3,17,1,a,359,1 kW\n2025,3,17,1,b,1,900 W\n" * 3,
    b"#! FIELDS time psi\n#! SET min_psi -pi\n#! SET max_psi pi\n 0 3.1\n 1 -3.1\n",
    b"Date;Time;Tagname;Value;Quality\n"
    + b"13/03/2025;10.00.00;a;1,5;Good\n01/04/2025;10.00.01;b;0;Bad\n" * 3,
    b"temp,host=a value=1 1700000000\nrh,host=a value=2,x=3i 1700000000\n" * 3,
]
SETTINGS = [
    *([{}] * 6),
    {"key": "pump"},
    {"key": "1,2"},
    {"key": "host"},
    {"state": 1},
    {"timezone": "Europe/Berlin"},
    {"time_format": "%d/%m/%Y %H:%M"},
    {"time": "1,2"},
    {"tag": "name", "grid": 5},
    {"features": "heat"},
    {"records": "values", "skip": 2},
    {"angles": "heat=deg", "quality": "q"},
]


def damaged(chance):
    if chance.random() < 0.2:
        return json_lines(
            {"pump": "a", "x": arbitrary(chance, 4)} | own
            for _ in range(5)
            if isinstance(own := arbitrary(chance, 4), dict)
        ).encode()
    data = bytearray(chance.choice(TEXTS))
    for _ in range(chance.choice([0, 1, 2, 5, 20])):
        at, other = chance.randrange(len(data) + 1), chance.choice(TEXTS)
        piece = other[(start := chance.randrange(len(other))) : start + chance.choice([5, 50])]
        data[at : at + chance.choice([0, 1, 1, 8])] = chance.choice(
            [*SPLINTERS, b"", b"\\ud800", *[piece] * 9]
        )
    return bytes(data)


def sparkplug_batches(chance):
    live = decoder(type="sparkplug", **chance.choice([{}, {"state": "mode"}, {"grid": 5}]))
    for _ in range(4):
        topics, payloads = zip(*chance.choices(SPARKPLUG, k=8), strict=True)
        payloads = list(map(bytearray, payloads))
        for data in chance.choices(payloads, k=6):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 1, 1, 1])] = chance.randbytes(1)
        yield live.messages(list(map(bytes, payloads)), topics, None, [10**18] * len(topics))
        live.restore(json.loads(json.dumps(live.state())))


def batches(chance):
    if chance.random() < 0.1:
        yield from sparkplug_batches(chance)
        return
    given, data, way = chance.choice(SETTINGS), damaged(chance), chance.randrange(5)
    if not way:
        yield read(data, **given)
        return
    live, lines = decoder(**given), data.split(b"\n")
    for step in range(4):
        keys = chance.choice([None, chance.choices("ab", k=len(lines))])
        with suppress(UserError):
            if way == 1:
                yield live.feed(data[step * len(data) // 4 : (step + 1) * len(data) // 4])
            elif way == 2:
                yield from (
                    own
                    for own in live.documents([data, data, damaged(chance)])
                    if not isinstance(own, UserError)
                )
            else:
                features = chance.choices("xy", k=len(lines)) if way == 4 else None
                yield live.messages(lines, keys, features, list(range(len(lines))))
                lines = damaged(chance).split(b"\n")
        state, live = json.loads(json.dumps(live.state())), decoder(**given)
        live.restore(state)
    yield live.finish()


def attempt(seed):
    with suppress(UserError):
        for batch in batches(random.Random(seed)):
            for part in (batch, *batch.others):
                assert not np.isinf(part.values).any()
                assert part.values.shape == (len(part), len(set(part.features)))
                assert all(
                    own is None or len(own) == len(part)
                    for own in (part.times, part.keys and part.keys.codes)
                )


def main(seconds, first=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    end, places = time.monotonic() + seconds, set()
    for seed in count(first):
        faulthandler.dump_traceback_later(60, exit=True)
        began = time.process_time()
        try:
            attempt(seed)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Polars is no Exception.
            frames = traceback.extract_tb(error.__traceback__)
            frame = ([own for own in frames if "bsimon" in own.filename] or frames)[-1]
            if (place := f"{frame.filename}:{frame.lineno}") not in places:
                places.add(place)
                print(f"seed {seed}: {place}: {frame.line}: {error!r:.150}")
        if time.process_time() - began > SLOW_SECONDS:
            print(f"seed {seed} is slow")
        if time.monotonic() > end:
            print(f"{seed + 1 - first:,} seeds, {len(places)} faults")
            sys.exit(bool(places))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
