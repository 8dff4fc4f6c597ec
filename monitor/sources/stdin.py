"""The `stdin` source."""

from typing import Literal

from monitor.config.base import Section


class StdinSource(Section):
    type: Literal["stdin"]
