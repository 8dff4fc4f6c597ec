import pytest

from bsimon.monitor.sources import relay
from tests.support.inlets import Reading
from tests.support.kafka import shared_kafka
from tests.support.mosquitto import Mosquitto


@pytest.fixture
def read(monkeypatch):
    """Start reading a source, given as its settings."""
    monkeypatch.setattr(relay, "PARTING_SECONDS", 0.2)
    started = []

    def start(*arguments, **settings):
        started.append(Reading(*arguments, **settings))
        return started[-1]

    yield start
    for reading in started:
        reading.stop()


@pytest.fixture
def mosquitto(tmp_path):
    """Make a broker, with further lines for its config. It is not yet started."""
    made = []

    def make(*settings):
        made.append(Mosquitto(tmp_path, *settings))
        return made[-1]

    yield make
    for broker in made:
        broker.stop()


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    with shared_kafka(folder.parent if hasattr(request.config, "workerinput") else folder) as broker:
        yield broker
