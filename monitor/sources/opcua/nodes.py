"""From the nodes of a config to variables with a stream and a name."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from asyncua import ua

from bsimon.monitor.sources.opcua import NODE_ID, OpcuaNode

MOST_NODES = 50_000
_INDEXED = re.compile(r"[0-9, ]+|.*\[[0-9, ]+\]")
"""The names that servers give to an array's elements: `3`, `[3]`, `Amps[3]`, `Grid[1][2]`."""
_NUMBER_TYPES = range(ua.ObjectIds.Boolean, ua.ObjectIds.Double + 1)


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
        under = await _walk(client, node)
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


async def _walk(client: Any, top: Any) -> list[tuple[Any, tuple[str, ...]]]:
    """The variables under a node, each once by its shortest path.

    Properties are left out, and so are the nodes that repeat the elements of an array of numbers.
    """
    seen, variables, elements = {top.nodeid, ua.NodeId(ua.ObjectIds.Server)}, {}, set()
    waiting: deque[tuple[Any, tuple[str, ...]]] = deque([(top, ())])
    while waiting:
        parent, path = waiting.popleft()
        children = {
            ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex): child
            for child in await parent.get_children_descriptions(
                nodeclassmask=ua.NodeClass.Object | ua.NodeClass.Variable
            )
            if child.ReferenceTypeId != ua.NodeId(ua.ObjectIds.HasProperty)
        }
        if children and parent.nodeid in variables:
            elements |= await _elements_of(parent, children)
        for identity, child in children.items():
            if identity in seen or identity in elements:
                continue
            seen.add(identity)
            if len(seen) > MOST_NODES:
                raise LookupError(f"more than {MOST_NODES:,} nodes are under {top.nodeid.to_string()}")
            waiting.append((client.get_node(identity), (*path, child.BrowseName.Name)))
            if child.NodeClass == ua.NodeClass.Variable:
                variables[identity] = waiting[-1]
    return [entry for identity, entry in variables.items() if identity not in elements]


async def _elements_of(variable: Any, children: dict[Any, Any]) -> set[Any]:
    """Those of its children that its own value holds already. An array of structures gives no readings."""

    async def read(attribute: Any) -> Any:
        """One at a time, which is within any server's limit."""
        report = await variable.read_attribute(attribute, raise_on_bad_status=False)
        return report.Value.Value if report.Value else None

    kind, rank = await read(ua.AttributeIds.DataType), await read(ua.AttributeIds.ValueRank)
    if rank == ua.ValueRank.Scalar:
        return set()
    first = value = await read(ua.AttributeIds.Value)
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(value, list) and value:
        holds_numbers = isinstance(first, int | float)
    else:  # It has no good value just now, so its declaration must tell.
        holds_numbers = (
            bool(kind) and kind.NamespaceIndex == 0 and kind.Identifier in _NUMBER_TYPES and (rank or 0) > 0
        )
    if not holds_numbers:
        return set()
    indexed = {key for key, child in children.items() if _INDEXED.fullmatch(child.BrowseName.Name)}
    # Under the rule ExposesItsArray, there is one child for each element, under any name.
    return indexed or (set(children) if isinstance(value, list) and len(value) == len(children) else set())
