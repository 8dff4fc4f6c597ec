"""What `Offsets` and `Jumps` have in common. A model has use for one of the two at most."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.model import Model

Follower = Callable[[Any, Floats, Ints | None], object]
"""Moves a stream's correction on through its next points, which it corrects in place. Modes may be given."""


class Correction(Protocol):
    """The accepted steps of s sensors of one stream: a named tuple of arrays with an entry for each."""

    @property
    def sensors(self) -> Ints: ...

    @property
    def ends(self) -> Floats:
        """(s, 2): the least and the most offset, as they were accepted."""

    @property
    def reach(self) -> Floats:
        """(s, 2): the least and the most offset in any mode."""

    @property
    def spare(self) -> float:
        """An offset may go to this multiple of its ends."""

    @staticmethod
    def suits(model: Model) -> bool: ...

    @staticmethod
    def follower(model: Model) -> Follower: ...

    def fits(self, model: Model) -> bool:
        """Whether the kernel can trust these stored arrays."""

    def __iter__(self) -> Iterator[NDArray[Any]]: ...


Kind = TypeVar("Kind", bound=Correction)


def take(correction: Kind, chosen: Flags) -> Kind:
    """That of the `chosen` sensors, (s,)."""
    return type(correction)(*(column[chosen] for column in correction))


def are_alike(first: Correction, second: Correction) -> bool:
    """In the shapes and types of their arrays."""
    return [(own.shape, own.dtype) for own in first] == [(own.shape, own.dtype) for own in second]
