import asyncio
import math
import threading
from datetime import UTC, datetime, timedelta

import pytest
from asyncua import Server, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.x509.oid import ExtendedKeyUsageOID

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.opcua import subscriber
from bsimon.monitor.sources.opcua.holder import Change, Holder
from bsimon.monitor.sources.opcua.nodes import Variable
from tests.support.programs import free_port, wait_for

START = datetime(2024, 3, 1, tzinfo=UTC)
PASSWORD = "an-opc-secret"


class Users:
    def get_user(self, _server, username=None, password=None, certificate=None):
        return User(UserRole.User) if (username, password) in [(None, None), ("ann", PASSWORD)] else None


class Plant:
    """asyncua's server, with two pumps."""

    def __init__(self, folder):
        self.folder, self.url = folder, f"opc.tcp://127.0.0.1:{free_port()}/plant"
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, daemon=True).start()
        self.server = self.call(self.build())
        self.second = 0

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def write(self, name, value, status=ua.StatusCodes.Good):
        """Each is stamped a second after the last. Returns the stamp."""
        self.second += 1
        stamp = START + timedelta(seconds=self.second)
        report = ua.DataValue(ua.Variant(value), ua.StatusCode(status), SourceTimestamp=stamp)
        self.call(self.server.write_attribute_value(ua.NodeId(name, 2), report))
        return int(stamp.timestamp()) * 10**9

    def source(self, *nodes, **settings):
        return {"type": "opcua", "url": self.url, "nodes": nodes, "interval": 0.05} | settings

    def _serve(self):
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.get_loop().run_forever()

    async def build(self):
        for name in ("server", "client"):
            files = self.folder / f"{name}-key.pem", self.folder / f"{name}.der"
            uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
            await setup_self_signed_certificate(*files, f"urn:{name}", "localhost", uses, {})
        server = Server(user_manager=Users())
        await server.init()
        server.set_endpoint(self.url)
        await server.load_certificate(self.folder / "server.der")
        await server.load_private_key(self.folder / "server-key.pem")
        await server.register_namespace("urn:plant")
        hall = await server.nodes.objects.add_folder("ns=2;s=Hall", "2:Hall")
        for name in ("A", "B"):
            pump = await hall.add_object(f"ns=2;s={name}", f"2:{name}")
            await pump.add_property(f"ns=2;s={name}.Serial", "2:Serial", 1234)
            for feature, value in {"Flow": 0.0, "Running": True, "Amps": [3.0, 4.0], "Note": "new"}.items():
                first = ua.DataValue(ua.Variant(value), SourceTimestamp=START - timedelta(days=30))
                node = await pump.add_variable(f"ns=2;s={name}.{feature}", f"2:{feature}", value)
                await server.write_attribute_value(node.nodeid, first)
        await server.start()
        return server


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("opcua"))
    yield plant
    plant.call(plant.server.stop())
    plant.loop.call_soon_threadsafe(plant.loop.stop)


def test_variables_under_an_object_become_rows_with_their_own_stamps(plant, read):
    reading = read(plant.source({"id": "nsu=urn:plant;s=Hall", "key_levels": 1})).wait_until_up()
    stamps = [plant.write("B.Flow", flow) for flow in (1.5, 2.5, 3.5)]
    rows = reading.wait_for_rows(2).rows
    assert set(rows.features) == {"Flow", "Running", "Amps.0", "Amps.1"}
    assert (reading.keys, reading.column("Flow"), rows.times.tolist()) == (["B", "B"], [1.5, 2.5], stamps[:2])
    assert reading.column("Amps.1") == [4, 4]


def test_a_bad_status_is_a_missing_reading(plant, read):
    reading = read(
        plant.source({"id": "ns=2;s=A.Flow", "feature": "flow"}, "ns=2;s=A.Running")
    ).wait_until_up()
    plant.write("A.Flow", 1.5)
    plant.write("A.Flow", 2.5, ua.StatusCodes.BadSensorFailure)
    plant.write("A.Flow", 3.5)
    plant.write("A.Flow", 4.5)
    assert reading.wait_for_rows(3).column("flow") == pytest.approx([1.5, math.nan, 3.5], nan_ok=True)
    assert reading.column("Running") == [1, 1, 1]


def test_several_objects_are_several_streams_even_at_rest(plant, read):
    reading = read(plant.source("ns=2;s=A", "ns=2;s=B", heartbeat=0.1))
    assert set(reading.wait_for_rows(4).keys) == {"A", "B"}


def test_unknown_nodes_and_equal_names_are_said(plant, read):
    partly = read(plant.source("ns=2;s=A.Flow", "ns=2;s=A.Flaw", heartbeat=0.1))
    partly.wait_until_down("ns=2;s=A.Flaw").wait_for_rows(1)
    read(plant.source("ns=2;s=A.Flow", "ns=2;s=B.Flow")).wait_until_down("both called 'Flow'")


def test_a_secure_channel_checks_the_server_and_the_login(plant, read, caplog, monkeypatch):
    def secure(password, server_cert):
        files = {"cert": "client.der", "key": "client-key.pem", "server_cert": server_cert}
        security = {name: plant.folder / file for name, file in files.items()}
        url = plant.url.replace("//", f"//ann:{password}@")
        return read(plant.source("ns=2;s=A", url=url, security=security, heartbeat=0.1))

    right = secure(PASSWORD, "server.der").wait_for_rows(1)
    wrong = secure(PASSWORD + "!", "server.der").wait_until_down("BadUserAccessDenied")
    wrong.stop()
    monkeypatch.setattr(subscriber, "REQUEST_SECONDS", 1)  # A server does not answer what it cannot decrypt.
    distrustful = secure(PASSWORD, "client.der").wait_until_down(plant.url)
    assert not any(up for up, _ in distrustful.reports)
    assert PASSWORD not in repr([right.reports, wrong.reports, distrustful.reports, caplog.text])


def test_it_reconnects_when_the_server_returns(plant, read):
    reading = read(plant.source("ns=2;s=B.Flow")).wait_until_up()
    plant.call(plant.server.stop())
    reading.wait_until_down()
    plant.server = plant.call(plant.build())
    reading.wait_until_up()
    plant.write("B.Flow", 7.5)
    plant.write("B.Flow", 8.5)
    wait_for(lambda: len(reading.rows))
    assert reading.column("Flow") == [7.5]


def test_a_value_that_never_changes_stands_for_days():
    holder, decoder = Holder(60), Decoder(FormatConfig(), FieldsConfig())
    holder.take([Change(Variable("", name), 5.0, 1) for name in ("flow", "setpoint")], 0)
    batches = []
    for hour in range(1, 50):
        own = holder.take([Change(Variable("", "flow"), hour, hour * 3600 * 10**9)], hour * 3600)
        batches.append(decoder.messages(own.payloads, own.keys, own.features, own.times))
    assert Batch.join(batches).values.tolist() == [[hour, 5] for hour in range(1, 49)]
