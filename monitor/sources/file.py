"""The `file` source."""

from typing import Literal

from monitor.config.base import Section
from monitor.config.values import ConfigPath


class FileSource(Section):
    type: Literal["file"]
    path: ConfigPath
