"""From the nodes of a config to variables with a stream and a name."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from asyncua import ua

from bsimon.monitor.sources.opcua import NODE_ID, OpcuaNode

MOST_NODES = 50_000


class Variable(NamedTuple):
    key: str
    feature: str


async def find_variables(client: Any, wanted: Sequence[OpcuaNode]) -> tuple[dict[Any, Variable], list[str]]:
    """The variables by their node, and what is wrong with any entry that gave none."""
    found, faults = [], []
    for entry in wanted:
        try:
            node = await _locate(client, entry.id)
            is_variable = await node.read_node_class() == ua.NodeClass.Variable
            found.append((entry, node, (await node.read_browse_name()).Name, is_variable))
        except (ua.UaStatusCodeError, ua.UaStringParsingError, LookupError) as error:
            faults.append(f"{entry.id}: {error}")

    several_objects = sum(not is_variable for *_, is_variable in found) > 1
    variables: dict[Any, Variable] = {}
    for entry, node, name, is_variable in found:
        if is_variable:
            variables[node] = Variable(entry.key or "", entry.feature or name)
            continue
        own = [entry.key] if entry.key else [name] * several_objects
        under = [pair async for pair in _walk(client, node)]
        if not under:
            faults.append(f"{entry.id} has no variables under it")
        for variable, path in under:
            levels = min(entry.key_levels, len(path) - 1)
            variables.setdefault(
                variable, Variable("/".join([*own, *path[:levels]]), ".".join(path[levels:]))
            )

    nodes: dict[Variable, Any] = {}
    for node, variable in variables.items():
        if (other := nodes.setdefault(variable, node)) is not node:
            raise LookupError(
                f"{other.nodeid.to_string()} and {node.nodeid.to_string()} are both called "
                f"{variable.feature!r}; give them a key or a feature"
            )
    return variables, faults


async def _locate(client: Any, text: str) -> Any:
    match = NODE_ID.fullmatch(text)
    assert match
    uri, local = match.groups()
    if uri:
        namespaces = await client.get_namespace_array()
        if uri not in namespaces:
            raise LookupError("the server has no such namespace")
        local = f"ns={namespaces.index(uri)};{local}"
    return client.get_node(local)


async def _walk(client: Any, top: Any) -> AsyncIterator[tuple[Any, tuple[str, ...]]]:
    """The variables under a node, each once by its shortest path. Properties are left out."""
    passed_over = {top.nodeid, ua.NodeId(ua.ObjectIds.Server)}
    waiting: deque[tuple[Any, tuple[str, ...]]] = deque([(top, ())])
    while waiting:
        parent, path = waiting.popleft()
        for child in await parent.get_children_descriptions(
            nodeclassmask=ua.NodeClass.Object | ua.NodeClass.Variable
        ):
            identity = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
            if identity in passed_over or child.ReferenceTypeId == ua.NodeId(ua.ObjectIds.HasProperty):
                continue
            passed_over.add(identity)
            if len(passed_over) > MOST_NODES:
                raise LookupError(f"more than {MOST_NODES:,} nodes are under {top.nodeid.to_string()}")
            entry = (client.get_node(identity), (*path, child.BrowseName.Name))
            waiting.append(entry)
            if child.NodeClass == ua.NodeClass.Variable:
                yield entry
