"""The `http` source. Its endpoint is in `bsimon.monitor.web.ingest`."""

from typing import Literal

from pydantic import ByteSize, Field

from bsimon.monitor.config.values import Secret
from bsimon.monitor.sources.base import Inlet, Source


class HttpSource(Source):
    """Rows are posted to `/ingest/MONITOR`."""

    IS_PERISHABLE = True

    type: Literal["http"]
    max_body: ByteSize = Field(
        ByteSize(64 << 20), gt=0, description="The largest request body, also after decompression."
    )
    token: Secret | None = Field(
        None, description="Lets a sender post to this monitor and do nothing else. The daemon's serves too."
    )

    async def read(self, inlet: Inlet) -> None:
        inlet.report(True, "taking rows over HTTP")
