"""The `opcua` source."""

import asyncio
import re
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from bsimon.monitor.config.base import Section
from bsimon.monitor.config.values import ExistingFile, Secret
from bsimon.monitor.sources.base import Inlet
from bsimon.monitor.sources.remote import Name, OneOrMore, UrlSource

NODE_ID = re.compile(r"(?:nsu=([^;]+);)?((?:ns=[0-9]+;)?(?:i=[0-9]+|[sgb]=.+))")


class OpcuaNode(Section):
    """A variable, or an object with all the variables under it. Its id alone will do."""

    id: str = Field(description="Such as `ns=2;s=Pump1.Flow`, or `nsu=URI;i=7`.")
    feature: Name | None = Field(None, description="A variable's name. Default: its browse name.")
    key: Name | None = Field(
        None, description="Its stream. Default: an object's name, if several are listed."
    )
    key_levels: int = Field(0, ge=0, description="Under an object, how many levels name the stream.")

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value

    @field_validator("id")
    @classmethod
    def _is_id(cls, text: str) -> str:
        if not NODE_ID.fullmatch(text):
            raise ValueError(f"{text!r} is not a node id, such as ns=2;s=Pump1.Flow or ns=2;i=7")
        return text


class OpcuaSecurity(Section):
    """A secure channel. Certificates and keys are PEM if so named (`.pem`), and otherwise DER."""

    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = Field(
        "Basic256Sha256", description="The security policy."
    )
    mode: Literal["SignAndEncrypt", "Sign"] = Field("SignAndEncrypt", description="How messages are secured.")
    cert: ExistingFile = Field(description="This client's certificate, which the server must trust.")
    key: ExistingFile = Field(description="Its unencrypted key.")
    server_cert: ExistingFile = Field(description="The server's certificate. No other is accepted.")


class OpcuaSource(UrlSource):
    """Subscribes to variables of an OPC UA server. See [sources](sources.md#opc-ua)."""

    LIBRARY = "asyncua"
    IS_PERISHABLE = True
    PORTS: ClassVar[dict[str, int]] = {"opc.tcp": 4840}

    type: Literal["opcua"]
    url: Secret = Field(description="`opc.tcp://HOST:PORT/PATH`.")
    nodes: Annotated[tuple[OpcuaNode, ...], OneOrMore] = Field(min_length=1)
    interval: float = Field(1.0, ge=0.001, le=3600, description="Seconds between the server's samples.")
    heartbeat: float = Field(
        60.0, gt=0, description="Seconds after which a stream in which nothing changes gets a row anyway."
    )
    security: OpcuaSecurity | None = None

    async def read(self, inlet: Inlet) -> None:
        await asyncio.to_thread(import_module, "asyncua")  # It takes a second, in which HTTP is still served.
        from bsimon.monitor.sources.opcua.subscriber import read

        await read(self, inlet)
