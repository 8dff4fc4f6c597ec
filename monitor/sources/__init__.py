"""Where bytes come from. A source is one file, with its settings and its reading, and one entry here."""

from typing import Annotated

from pydantic import Field

from monitor.sources.file import FileSource
from monitor.sources.http import HttpSource
from monitor.sources.stdin import StdinSource

SourceConfig = Annotated[StdinSource | FileSource | HttpSource, Field(discriminator="type")]
