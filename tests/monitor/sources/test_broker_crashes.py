import pytest

from tests.support.broker_crashes import over_kafka, over_mqtt
from tests.support.crashes import incident, unbroken

TABLE = incident()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    outcome = unbroken(tmp_path_factory.mktemp("unbroken"), TABLE)
    assert outcome["recent"], "the incident raised no alert"
    return outcome


def test_kills_change_nothing_over_kafka(kafka, tmp_path, expected):
    assert over_kafka(kafka, tmp_path, TABLE, kills=3) == expected


def test_kills_and_broker_restarts_change_nothing_over_mqtt(tmp_path, expected):
    assert over_mqtt(tmp_path / "mqtt", TABLE, kills=3) == expected
