"""What a decoder stored in a checkpoint opens in every later release.

In stored/, each file has one form of that state, and is never made anew. For inputs that were cut off in the
middle, it holds the decoder's state, the calls that came after, and the rows that were then made of those.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from bsimon.monitor.batch import Batch
from tests.support.decoding import decoder, rejected, streams

STORED = {
    f"{path.stem}: {name}": case
    for path in sorted(Path(__file__).with_name("stored").glob("*.json"))
    for name, case in json.loads(path.read_text()).items()
}


def answer(live, method, data, *known):
    if method == "messages":
        return live.messages([own.encode("latin-1") for own in data], *known)
    return getattr(live, method)(data.encode("latin-1"))


@pytest.mark.parametrize("name", STORED)
def test_a_stored_decoder_carries_on(name):
    case = STORED[name]
    live = decoder(**case["settings"])
    live.restore(case["state"])
    answers = [*(answer(live, *call) for call in case["calls"]), live.finish()]
    parts = [replace(part, others=()) for each in answers for part in (each, *each.others)]
    batch = Batch.join([part for part in parts if not part.replaces])  # Those came before the cut.
    assert json.loads(json.dumps(streams(batch))) == case["streams"]
    assert len(batch)
    assert not rejected(batch)
