"""The `mqtt` source."""

from importlib.util import find_spec
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from bsimon.monitor.config.input import FormatConfig
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.tls import ClientTls
from bsimon.monitor.config.values import Secret
from bsimon.monitor.sources.base import Inlet
from bsimon.monitor.sources.mqtt.topics import Pattern
from bsimon.monitor.sources.remote import Name, OneOrMore, UrlSource


class MqttSource(UrlSource):
    """Subscribes to an MQTT broker. See [sources](sources.md#mqtt)."""

    LIBRARY = "paho"
    IS_PERISHABLE = True
    PORTS: ClassVar[dict[str, int]] = {"mqtt": 1883, "mqtts": 8883, "tcp": 1883, "ssl": 8883}

    type: Literal["mqtt"]
    url: Secret = Field(description="`mqtt://HOST:PORT`, or `mqtts://` for TLS.")
    topic: Annotated[tuple[Name, ...], OneOrMore] = Field(
        min_length=1, description="One or a list. A level may be `+`, `#`, `{key}` or `{feature}`."
    )
    payload: Literal["auto", "records", "readings", "sparkplug"] = Field(
        "auto",
        description="Whether a message holds whole rows, or one reading that its topic names. "
        "`format: sparkplug` sets it.",
    )
    rebirth: bool = Field(
        False,
        description="For Sparkplug: ask a node whose birth was missed to send it again. This publishes.",
    )
    version: Literal["auto", "5", "3.1.1"] = Field("auto", description="`auto` tries 5 first.")
    qos: int = Field(1, ge=0, le=1, description="Of the subscription. Messages sent at 2 arrive at 1.")
    client_id: Name | None = Field(None, description="Names the session. Default: a stable one of its own.")
    session_expiry: int = Field(
        7 * 86_400,
        ge=0,
        lt=1 << 32,
        description="Seconds for which the broker keeps the session, if it allows so many; 0 for none.",
    )
    keep_alive: int = Field(30, ge=1, le=65_535, description="Seconds of silence that end a connection.")
    tls: ClientTls | None = Field(None, description="For `mqtts://`. See below.")
    alpn: str | None = Field(
        None,
        pattern=r"^[!-~]{1,255}$",
        description="The protocol to name in the TLS handshake. AWS IoT on port 443 needs `x-amzn-mqtt-ca`.",
    )

    @field_validator("topic")
    @classmethod
    def _are_patterns(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        for one, other in combinations([Pattern.parse(topic) for topic in topics], 2):
            if one.overlaps(other):
                raise ValueError(f"{one.filter!r} and {other.filter!r} overlap, so messages would come twice")
        return topics

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.tls or self.alpn) and not self.is_encrypted:
            raise ValueError("has tls or alpn settings, so its url must start with mqtts://")
        if self.server.path.strip("/"):
            raise ValueError("its url must end after the port; give the topic as topic")
        if self.payload == "records" and any(Pattern.parse(topic).features for topic in self.topic):
            raise ValueError("a topic with {feature} carries readings, not records")
        return self

    @property
    def is_encrypted(self) -> bool:
        return self.server.scheme in ("mqtts", "ssl")

    def implied_settings(self, monitor: ScoringConfig) -> dict[str, Any]:
        if "sparkplug" not in (monitor.format.type, self.payload):
            if self.rebirth:
                raise ValueError("rebirth is for `format: sparkplug`")
            return {}
        if not (find_spec("google") and find_spec("google.protobuf")):
            raise ValueError(
                "sparkplug needs the extra 'sparkplug': install bsimon with [sparkplug] or [all]"
            )
        if given := [role for role in ("key", "time", "tag", "value") if getattr(monitor.fields, role)]:
            raise ValueError(f"sparkplug takes no fields.{given[0]}: its topics and metrics say that")
        return {
            "format": FormatConfig(type="sparkplug"),
            "source": self.model_copy(update={"payload": "sparkplug"}),
        }

    async def read(self, inlet: Inlet) -> None:
        from bsimon.monitor.sources.mqtt.subscriber import MqttSubscriber

        await MqttSubscriber(self, inlet).run()
