"""What all notifiers have in common."""

import hashlib
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field, field_validator

from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.config.base import Section
from bsimon.monitor.config.endpoint import describe_status
from bsimon.monitor.config.values import Secret

TIMEOUT_SECONDS = 15.0
_ABOUT_THE_MESSAGE = (400, 409, 413, 422, 451)


class Failure(Exception):
    """It may work later, or once the config is mended. The message holds no secret."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refusal(Failure):
    """The receiver objects to this message. It may take others, or be misconfigured and take none."""


def failure_of(status: int, retry_after: float = 0.0) -> Failure:
    kind = Refusal if status in _ABOUT_THE_MESSAGE else Failure
    return kind(describe_status(status), retry_after)


class Notifier(Section):
    """Holds settings alone. Queues, retries and counts are the daemon's."""

    MOST_AT_ONCE: ClassVar[int] = 500
    """Alerts in one message."""
    REPEAT_SECONDS: ClassVar[float] = 0.0
    """How often the receiver must be reminded of alerts, if at all."""
    SPACING_SECONDS: ClassVar[float] = 0.0
    """The least time between messages, after a first few."""

    type: str
    url: Secret
    name: str | None = Field(
        None,
        description="Its `notifier` label, and the name of its queue. Default: its type, and "
        "among several of one type a short digest too.",
    )
    monitors: Annotated[
        tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = Field((), description="Send only these monitors' alerts. Default: all.")

    @field_validator("name")
    @classmethod
    def _fits_a_file(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w .-]{0,49}", name):
            raise ValueError("must start with a letter or digit, and hold at most 50 of those, spaces or _.-")
        return name

    @property
    def hold_seconds(self) -> float:
        """For a receiver that needs reminders: how long an alert that reached it late is kept firing."""
        return 0.0

    def serves(self, monitor: str) -> bool:
        return not self.monitors or monitor in self.monitors

    async def attempt(self, notices: Sequence[Notice]) -> Failure | None:
        """As `send`, but what went wrong is returned, and quotes no secret whatever it was."""
        try:
            await self.send(notices)
        except Exception as error:
            return error if isinstance(error, Failure) else Failure(f"sending raised {type(error).__name__}")
        return None

    async def silence(self, notices: Sequence[Notice]) -> None:
        """For a receiver that reminds people by itself: stop it for what is acknowledged. Raises Failure."""

    @abstractmethod
    async def send(self, notices: Sequence[Notice]) -> None:
        """One message, in one attempt of bounded time. Raises Failure."""


def names_of(notifiers: Sequence[Notifier]) -> list[str]:
    """They do not depend on the order, or on a login."""
    unnamed = Counter(each.type for each in notifiers if not each.name)
    return [
        each.name or (each.type if unnamed[each.type] == 1 else f"{each.type}-{_digest(each)}")
        for each in notifiers
    ]


def _digest(notifier: Notifier) -> str:
    """Too short to confirm a guess at a token in the URL."""
    address = re.sub(r"//[^/?]*@", "//", notifier.url.get_secret_value())
    return hashlib.sha256(repr((address, sorted(notifier.monitors))).encode()).hexdigest()[:4]
