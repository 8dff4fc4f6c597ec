"""Monitored items, made within the server's limits on a call and on a subscription."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from asyncua import ua

PUBLISH_SECONDS = 0.1
_QUEUE_SIZE = 1000
_ITEMS_PER_CALL = 500
_CALL_TOO_LARGE = (
    ua.StatusCodes.BadTooManyOperations,
    ua.StatusCodes.BadRequestTooLarge,
    ua.StatusCodes.BadEncodingLimitsExceeded,
)
_FULL = ua.StatusCodes.BadTooManyMonitoredItems


class Subscriptions:
    """It keeps to the limits that a server states. Many state none, so it also learns from refusals."""

    def __init__(self, client: Any, handler: object, interval: float) -> None:
        self._client, self._handler, self._interval = client, handler, interval
        self._per_call, self._per_subscription = _ITEMS_PER_CALL, 0
        self._newest: Any = None
        self._held = 0
        """By the newest subscription."""

    async def read_limits(self) -> None:
        ids = ua.ObjectIds
        per_call = await self._limit(ids.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall)
        self._per_call = min(per_call, _ITEMS_PER_CALL)
        self._per_subscription = await self._limit(
            ids.Server_ServerCapabilities_MaxMonitoredItemsPerSubscription
        )

    async def add(self, nodes: Sequence[Any]) -> dict[Any, str]:
        """Returns the nodes that were refused, each with the name of its status."""
        waiting = list(nodes)
        refused: dict[Any, str] = {}
        while waiting:
            if self._newest is None or self._held >= self._per_subscription:
                try:
                    await self._open_another()
                except ua.UaStatusCodeError as error:
                    return refused | dict.fromkeys(waiting, ua.StatusCode(error.code).name)
            outcomes = await self._create_items(waiting[: self._per_subscription - self._held])
            failed = {node: status for node, status in outcomes if isinstance(status, ua.StatusCode)}
            self._held += len(outcomes) - len(failed)
            no_room = [node for node, status in failed.items() if status.value == _FULL]
            refused |= {node: status.name for node, status in failed.items() if status.value != _FULL}
            waiting[: len(outcomes)] = no_room
            if no_room and not self._held:  # Then the whole server is full, and not one subscription.
                return refused | dict.fromkeys(waiting, ua.StatusCode(_FULL).name)
            if no_room:
                self._newest = None
        return refused

    async def _limit(self, identifier: int) -> int:
        """The node is optional, and 0 means no limit."""
        stated = None
        with suppress(ua.UaStatusCodeError):
            stated = await self._client.get_node(ua.NodeId(identifier)).read_value()
        return stated if isinstance(stated, int) and stated > 0 else 2**32

    async def _open_another(self) -> None:
        period = 1000 * max(self._interval, PUBLISH_SECONDS)
        self._newest, self._held = await self._client.create_subscription(period, self._handler), 0

    async def _create_items(self, nodes: list[Any]) -> list[tuple[Any, Any]]:
        """For as many of the first nodes as one call may hold: each with its item's id, or a bad status."""
        while True:
            nodes = nodes[: self._per_call]
            try:
                results = await self._newest.subscribe_data_change(
                    nodes, queuesize=_QUEUE_SIZE, sampling_interval=1000 * self._interval
                )
                return list(zip(nodes, results, strict=True))
            except ua.UaStatusCodeError as error:
                if error.code not in _CALL_TOO_LARGE or len(nodes) == 1:
                    raise
                self._per_call = len(nodes) // 2
