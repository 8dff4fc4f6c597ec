"""The `kafka` source."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, SecretStr, field_validator, model_validator

from bsimon.monitor.config.values import Secret
from bsimon.monitor.sources.base import Inlet, Source
from bsimon.monitor.sources.remote import Name, OneOrMore, RemoteSource

_BROKER = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::[0-9]{1,5})?")
_SECRET_OPTION = re.compile(r"password|passphrase|secret|token|jaas|\.pem$|_key$|\.config$|username")
_RESERVED = {
    "bootstrap.servers": "give it as brokers",
    "metadata.broker.list": "give it as brokers",
    "enable.auto.commit": "offsets are committed once their rows are safe",
}
_STARTS = {
    "earliest": False,
    "smallest": False,
    "beginning": False,
    "latest": True,
    "largest": True,
    "end": True,
}


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError(f"{name!r} is not a topic: it may hold letters, digits, '.', '_' and '-'")
    return name


class KafkaSource(RemoteSource):
    """Reads every partition of some Kafka topics. See [sources](sources.md#kafka)."""

    LIBRARY = "confluent_kafka"

    type: Literal["kafka"]
    brokers: Annotated[tuple[str, ...], BeforeValidator(_split)] = Field(
        min_length=1, description="`HOST:PORT`; one or a list."
    )
    topic: Annotated[tuple[Name, ...], OneOrMore] = Field(min_length=1, description="One or a list.")
    group: Name | None = Field(None, description="Where offsets are committed. Default: `bsimon-MONITOR`.")
    state_topic: Name | None = Field(
        None,
        description="Share the topic with identical daemons, and keep the state in this compacted topic. "
        "See [scaling](deploy.md#scaling-out).",
    )
    message_key: bool = Field(True, description="Whether a message's key names its stream, if no field does.")
    options: dict[str, Secret] = Field(
        {},
        description="For librdkafka, such as `sasl.password`. Each is text, `${VAR}` or `{file: PATH}`.",
    )

    _partition: int | None = PrivateAttr(None)

    @field_validator("brokers")
    @classmethod
    def _are_addresses(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(_BROKER.fullmatch, brokers)):
            raise ValueError("each must be HOST:PORT; the protocol and the login go under options")
        return brokers

    @field_validator("topic")
    @classmethod
    def _are_names(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(_topic, topics)))

    @field_validator("state_topic")
    @classmethod
    def _is_name(cls, topic: str | None) -> str | None:
        return topic and _topic(topic)

    @model_validator(mode="after")
    def _can_be_shared(self) -> Self:
        if self.state_topic in self.topic:
            raise ValueError("needs a state_topic that is not its topic")
        if self.state_topic and len(self.topic) > 1:
            raise ValueError("can share only one topic: with a state_topic, give each its own monitor")
        return self

    @field_validator("options", mode="before")
    @classmethod
    def _have_names(cls, options: Any) -> Any:
        # `{sasl.password:abc}` is one key, which holds the secret.
        if not isinstance(options, dict) or not all(re.fullmatch(r"[\w.]+", name) for name in options):
            raise ValueError("write each as NAME: VALUE, with a space after the colon")
        return options

    @field_validator("options")
    @classmethod
    def _are_free(cls, options: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in options.items():
            text = value.get_secret_value().lower()
            if name in _RESERVED and (name, text) != ("enable.auto.commit", "false"):
                raise ValueError(f"{name} cannot be set: {_RESERVED[name]}")
            if name == "auto.offset.reset" and text not in _STARTS:
                raise ValueError("auto.offset.reset must be earliest or latest")
        return options

    @field_validator("options")
    @classmethod
    def _can_log_in(cls, options: dict[str, SecretStr]) -> dict[str, SecretStr]:
        given = {name: value.get_secret_value().lower() for name, value in options.items()}
        mechanism = given.get("sasl.mechanism") or given.get("sasl.mechanisms")
        if mechanism == "aws_msk_iam":
            raise ValueError("MSK's IAM login is not supported; use SCRAM-SHA-512 or a client certificate")
        # librdkafka would wait for ever, without an error, for the program to hand it a token.
        has_tokens = (
            given.get("sasl.oauthbearer.method") == "oidc" or "enable.sasl.oauthbearer.unsecure.jwt" in given
        )
        if mechanism == "oauthbearer" and not has_tokens:
            raise ValueError(
                "OAUTHBEARER needs `sasl.oauthbearer.method: oidc`; tokens made by a callback, "
                "as for MSK's IAM, are not supported"
            )
        return options

    @property
    def partition(self) -> int | None:
        """The only one that it reads, for a worker in a group."""
        return self._partition

    def for_partition(self, number: int) -> Self:
        source = self.model_copy()
        source._partition = number
        return source

    @property
    def group_id(self) -> str:
        given = self.options.get("group.id")
        return given.get_secret_value() if given else self.group or f"bsimon-{self.owner.name}"

    @property
    def starts_at_end(self) -> bool:
        start = self.options.get("auto.offset.reset")
        return start is not None and _STARTS[start.get_secret_value().lower()]

    def client_settings(self) -> dict[str, Any]:
        """For any client of this cluster. They hold secrets."""
        given = {name: value.get_secret_value() for name, value in self.options.items()}
        # librdkafka's own log goes straight to standard error; what matters also comes as an error.
        defaults = {"client.id": "bsimon", "log_level": 0, "socket.keepalive.enable": True}
        return defaults | given | {"bootstrap.servers": ",".join(self.brokers)}

    def without_secrets(self, text: str) -> str:
        for name, value in self.options.items():
            if _SECRET_OPTION.search(name):
                text = text.replace(value.get_secret_value(), "***")
        return re.sub(r"://[^\s]*@", "://***@", text)

    async def read(self, inlet: Inlet) -> None:
        from bsimon.monitor.sources.kafka.reader import read

        await read(self, inlet)


def is_shared(source: Source) -> bool:
    """Whether several daemons read it as a group."""
    return isinstance(source, KafkaSource) and source.state_topic is not None
