"""One session with a server. When it ends, `read` raises, and is called again."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from bsimon.monitor.sources.base import Delivery, Inlet
from bsimon.monitor.sources.opcua import OpcuaSecurity, OpcuaSource
from bsimon.monitor.sources.opcua.holder import Change, Holder
from bsimon.monitor.sources.opcua.nodes import Variable, find_variables
from bsimon.monitor.sources.opcua.subscriptions import Subscriptions

log = logging.getLogger(__name__)

REQUEST_SECONDS = 10.0
PROBE_SECONDS = 5.0
SESSION_SECONDS = 60
"""A server has few sessions to give, and one that was never closed holds its place for this long."""
RETRY_NODES_SECONDS = 60.0
MOST_WAITING = 500_000
_OVERFLOW = 0x480
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


async def read(source: OpcuaSource, inlet: Inlet) -> None:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # It logs a traceback for each lost connection.
    server = source.server
    client = Client(str(server), REQUEST_SECONDS, watchdog_intervall=PROBE_SECONDS)
    client.name = client.description = "bsimon"
    client.session_timeout = 1000 * SESSION_SECONDS
    if server.username:
        client.set_user(server.username)
        client.set_password(server.password or "")
    try:
        if source.security:
            await _secure(client, source.security)
        await client.connect()
        await OpcuaSubscriber(source, inlet, client).run()
    except Exception as error:
        raise ConnectionError(f"{server}: {str(error) or 'no answer'}") from None
    finally:
        with suppress(Exception):
            await asyncio.wait_for(client.disconnect(), 2)
        client.disconnect_socket()


async def _secure(client: Any, security: OpcuaSecurity) -> None:
    # A server turns away a client whose name is not the one in its certificate.
    certificate = await uacrypto.load_certificate(security.cert)
    with suppress(x509.ExtensionNotFound, IndexError):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    await client.set_security(
        getattr(security_policies, f"SecurityPolicy{security.policy}"),
        security.cert,
        security.key,
        server_certificate=security.server_cert,
        mode=ua.MessageSecurityMode[security.mode],
    )


class OpcuaSubscriber:
    """asyncua calls the two `_notification` methods."""

    def __init__(self, source: OpcuaSource, inlet: Inlet, client: Any) -> None:
        self._source, self._inlet, self._client = source, inlet, client
        self._variables: dict[Any, Variable] = {}
        self._changes: list[Change] = []
        self._stirred = asyncio.Event()
        self._ending = ""
        self._has_lost = False
        self._warned_at = -float("inf")

    async def run(self) -> None:
        source, holder = self._source, Holder(self._source.heartbeat)
        subscriptions = Subscriptions(self._client, self, source.interval)
        await subscriptions.read_limits()
        retry_at = 0.0
        while not self._ending:
            if time.monotonic() >= retry_at:
                whole = await self._subscribe(subscriptions)
                retry_at = float("inf") if whole else time.monotonic() + RETRY_NODES_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), min(source.heartbeat, 1.0))
            self._stirred.clear()
            changes, self._changes = self._changes, []
            messages = holder.take(changes, time.time())
            if messages.payloads:
                await self._inlet.deliver(Delivery("messages", messages=messages))
            self._warn_of_loss()
        raise ConnectionError(self._ending)

    async def _subscribe(self, subscriptions: Subscriptions) -> bool:
        """To the variables that are still lacking. Returns whether there are now none."""
        variables, faults = await find_variables(self._client, self._source.nodes)
        new = [node for node in variables if node not in self._variables]
        self._variables |= variables
        for node, status in (await subscriptions.add(new)).items():
            del self._variables[node]
            faults.append(f"{node.nodeid.to_string()}: {status}")
        server = self._source.server
        if faults:
            others = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            self._inlet.report(False, f"{server}: cannot subscribe to {faults[0]}{others}")
        else:
            self._inlet.report(True, f"subscribed to {len(self._variables)} variables at {server}")
        return not faults

    def _warn_of_loss(self) -> None:
        if self._has_lost and time.monotonic() - self._warned_at > 60:
            self._has_lost, self._warned_at = False, time.monotonic()
            log.warning(
                "%s: changes came faster than they were taken; some are lost", self._source.owner.name
            )

    def datachange_notification(self, node: Any, value: Any, data: Any) -> None:
        report = data.monitored_item.Value
        status = report.StatusCode.value if report.StatusCode else 0
        full = len(self._changes) >= MOST_WAITING
        self._has_lost |= full or status & _OVERFLOW == _OVERFLOW
        if full:
            # A dropped change would leave a wrong value standing; a new session starts from true ones.
            self._ending = "scoring has fallen too far behind; changes are lost"
            return
        good = status >> 30 == 0
        stamp = _nanoseconds(report.SourceTimestamp) or (
            _nanoseconds(report.ServerTimestamp) if good else None
        )
        self._changes.append(Change(self._variables[node], value if good else None, stamp))
        self._stirred.set()

    def status_change_notification(self, notification: Any) -> None:
        self._ending = f"the subscription has ended: {notification.Status.name}"
        self._inlet.report(False, f"{self._source.server}: {self._ending}")
        self._stirred.set()


def _nanoseconds(stamp: datetime | None) -> int | None:
    """None also for the years 1601 and 9999, which stand for no time."""
    if stamp is None or not 1970 <= stamp.year < 2262:
        return None
    return (stamp - _EPOCH) // timedelta(microseconds=1) * 1000
