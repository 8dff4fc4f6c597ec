import queue

import pytest
from pydantic import ValidationError

from bsimon.monitor.config.service import MonitorConfig
from tests.support.programs import PATIENCE_SECONDS
from tests.support.sparkplug import BOOLEAN, DOUBLE, field, message, metric

START, PUMP = 1_750_000_000_000, "plant/gate/pump"
SOURCE = {"type": "mqtt", "url": "mqtt://127.0.0.1", "topic": "spBv1.0/#"}


def test_a_node_whose_birth_was_missed_is_asked_for_it_once(mosquitto, read):
    broker, commands = mosquitto().start(), queue.Queue()
    reading = read(SOURCE | {"url": broker.url, "rebirth": True}, format="sparkplug").wait_until_up()

    def listen(client):
        client.on_connect = lambda *_: client.subscribe("spBv1.0/plant/NCMD/#")
        client.on_subscribe = lambda *_: commands.put(None)
        client.on_message = lambda _client, _data, each: commands.put(each)

    with broker.publisher(listen):
        commands.get(timeout=PATIENCE_SECONDS)
        broker.publish([message("DDATA", PUMP, START + at, metric(1, 9.0)) for at in range(3)])
        request = commands.get(timeout=PATIENCE_SECONDS)
        assert request.topic == "spBv1.0/plant/NCMD/gate"
        for part in (field(1, "Node Control/Rebirth"), field(4, BOOLEAN), field(14, True)):
            assert part in request.payload
        birth = message("DBIRTH", PUMP, START + 5, metric("heat", 70.0, 1, DOUBLE))
        broker.publish([birth, message("DDATA", PUMP, START + 6, metric(1, 71.0))])
        assert (reading.wait_for_rows(2).keys, reading.column("heat")) == ([PUMP] * 2, [70, 71])
        assert commands.empty()


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"source": {"type": "http"}, "format": "sparkplug"}, "only be read from an mqtt source"),
        ({"source": SOURCE, "format": "sparkplug", "fields": {"key": "pump"}}, "takes no fields.key"),
        ({"source": SOURCE | {"rebirth": True}}, "rebirth is for"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, error):
    with pytest.raises(ValidationError, match=error):
        MonitorConfig.model_validate({"name": "line"} | settings)
