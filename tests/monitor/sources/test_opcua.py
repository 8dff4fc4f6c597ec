import asyncio
import math
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.subscription_service import SubscriptionService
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
MANY = 230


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
        await self._add_controller(server.nodes.objects)
        await server.start()
        return server

    async def _add_controller(self, objects):
        """As PLCs show their data: a great many variables, and arrays whose elements are nodes too."""
        many = await objects.add_object("ns=2;s=Many", "2:Many")
        for number in range(MANY):
            await many.add_variable(f"ns=2;s=Many.{number}", f"2:v{number}", float(number))
        block = await objects.add_object("ns=2;s=Block", "2:Block")
        for name, value, children in [
            ("FromOne", [1.0, 2.0], {"1": 1.0, "2": 2.0}),
            ("Standard", [3, 4], {"Standard[0]": 3, "Standard[1]": 4, "Mean": 3.5}),
            ("Phases", [5.0, 6.0], {"L1": 5.0, "L2": 6.0}),
            ("Broken", [0.0, 0.0], {"[0]": 0.0, "[1]": 0.0}),
            ("Ranges", [ua.Range(7, 8)], {"Ranges[0]": ua.Range(7, 8)}),
            ("Speed", 9.0, {"1": 10.0}),
        ]:
            variable = await block.add_variable(f"ns=2;s={name}", f"2:{name}", value)
            rank = ua.Variant(1 if isinstance(value, list) else -1, ua.VariantType.Int32)
            await variable.write_attribute(ua.AttributeIds.ValueRank, ua.DataValue(rank))
            for child, part in children.items():
                node = await variable.add_variable(f"ns=2;s={name}/{child}", f"2:{child}", part)
                if name == "Ranges":
                    await node.add_variable("ns=2;s=Low", "2:Low", part.Low)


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


def test_an_array_whose_elements_are_nodes_too_counts_once(plant, read):
    plant.write("Broken", [0.0, 0.0], ua.StatusCodes.BadSensorFailure)
    reading = read(plant.source("ns=2;s=Block", heartbeat=0.1)).wait_until_up()
    plant.write("Broken", [11.0, 12.0])
    wait_for(lambda: len(reading.rows) and "Broken.1" in reading.rows.features)
    rows = reading.rows
    assert dict(zip(rows.features, rows.values[-1], strict=True)) == {
        "FromOne.0": 1,
        "FromOne.1": 2,
        "Standard.0": 3,
        "Standard.1": 4,
        "Standard.Mean": 3.5,
        "Phases.0": 5,
        "Phases.1": 6,
        "Ranges.Ranges[0].Low": 7,
        "Speed": 9,
        "Speed.1": 10,
        "Broken.0": 11,
        "Broken.1": 12,
    }


@pytest.fixture
def limit(plant, monkeypatch):
    """Make the server enforce limits, which asyncua's does not. Returns the list of its refusals."""
    create, held, refusals = SubscriptionService.create_monitored_items, Counter(), []

    def state(per_call, per_subscription):
        for name, value in (
            ("OperationLimits_MaxMonitoredItemsPerCall", per_call),
            ("MaxMonitoredItemsPerSubscription", per_subscription),
        ):
            node = plant.server.get_node(getattr(ua.ObjectIds, f"Server_ServerCapabilities_{name}"))
            plant.call(node.write_value(ua.Variant(value, ua.VariantType.UInt32)))

    def enforce(per_call, per_subscription, total=MANY, is_stated=False):
        async def create_some(service, request, *more):
            items = request.ItemsToCreate
            if len(items) > per_call:
                refusals.append("call")
                raise ServiceError(ua.StatusCodes.BadTooManyOperations)
            room = min(per_subscription - held[request.SubscriptionId], total - held.total())
            request.ItemsToCreate = items[:room]
            held[request.SubscriptionId] += len(items[:room])
            refusals.extend(["item"] * len(items[room:]))
            full = ua.MonitoredItemCreateResult(ua.StatusCode(ua.StatusCodes.BadTooManyMonitoredItems))
            return await create(service, request, *more) + [full] * len(items[room:])

        monkeypatch.setattr(SubscriptionService, "create_monitored_items", create_some)
        state(per_call * is_stated, per_subscription * is_stated)
        return refusals

    yield enforce
    state(0, 0)


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize(("per_call", "per_subscription"), [(100, 1000), (40, 90)])
def test_every_variable_is_read_within_the_servers_limits(
    plant, read, limit, per_call, per_subscription, is_stated
):
    refusals = limit(per_call, per_subscription, is_stated=is_stated)
    reading = read(plant.source("ns=2;s=Many", heartbeat=0.1)).wait_until_up()
    wait_for(lambda: len(reading.rows) and len(reading.rows.features) == MANY)
    assert [reading.column(f"v{number}")[-1] for number in (0, 99, 100, MANY - 1)] == [0, 99, 100, MANY - 1]
    assert bool(refusals) != is_stated


def test_variables_past_the_servers_total_are_said_and_the_others_read(plant, read, limit):
    limit(100, 1000, total=200)
    reading = read(plant.source("ns=2;s=Many", heartbeat=0.1))
    reading.wait_until_down(f"BadTooManyMonitoredItems (and {MANY - 201} more)")
    wait_for(lambda: len(reading.rows) and len(reading.rows.features) == 200)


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
