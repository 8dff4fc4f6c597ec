"""The `http` source."""

from typing import Literal

from monitor.config.base import Section


class HttpSource(Section):
    type: Literal["http"]
