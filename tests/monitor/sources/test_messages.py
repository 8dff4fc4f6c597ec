"""What the decoder makes of messages does not depend on how a broker happened to batch them."""

import json

import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.reading import Decoder

RECORD = b'{"flow": 1.5}'


def decode(payloads, size):
    decoder = Decoder(FormatConfig(), FieldsConfig())
    return Batch.join([decoder.messages(payloads[at : at + size]) for at in range(0, len(payloads), size)])


@pytest.mark.parametrize("size", [1, 2, 100])
def test_a_header_may_be_a_message_of_its_own(size):
    rows = decode([b"flow,heat", b"1.5,2", b"2.5,3"], size)
    assert (rows.features, rows.values.tolist()) == (("flow", "heat"), [[1.5, 2], [2.5, 3]])


@pytest.mark.parametrize("size", [1, 2, 100])
@pytest.mark.parametrize("stray", [b"42", b"-1.5e3\n", b"[1, 2]", b"online", b"{broken", b"\xff\xfe"])
def test_a_stray_message_costs_no_other(stray, size):
    rows = decode([stray, RECORD, stray, RECORD], size)
    assert (len(rows), sum(rejection.count for rejection in rows.rejections)) == (2, 2)


@pytest.mark.parametrize("size", [1, 2, 100])
def test_a_stray_number_does_not_shape_a_table(size):
    rows = decode([b"42", b"flow,heat", b"1.5,2"], size)
    assert (rows.features, rows.values.tolist()) == (("flow", "heat"), [[1.5, 2]])


def test_a_topic_of_bare_numbers_loses_none_even_across_a_restart():
    first, second = (Decoder(FormatConfig(), FieldsConfig()) for _ in range(2))
    assert not len(first.messages([b"1", b"2"], ["a", "b"], None, [10, 20]))
    second.restore(json.loads(json.dumps(first.state())))
    rows = second.messages([b"3", b"4", b"5"], ["a", "b", "a"], None, [30, 40, 50])
    assert (rows.values.ravel().tolist(), rows.times.tolist()) == ([1, 3, 5, 2, 4], [10, 30, 50, 20, 40])


def test_a_source_may_change_from_records_to_single_readings():
    decoder = Decoder(FormatConfig(), FieldsConfig())
    decoder.messages([RECORD])
    rows = decoder.messages([b"1", b"2", b"3"], None, ["flow", "heat", "flow"], [1, 2, 3])
    assert (rows.features, rows.values.tolist()) == (("flow", "heat"), [[1, 2]])
