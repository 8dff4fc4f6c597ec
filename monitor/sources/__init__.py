"""Where bytes come from. A source is one module, with its settings and its reading, and one entry here."""

from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.sources.file import FileSource
from monitor.sources.http import HttpSource
from monitor.sources.kafka import KafkaSource
from monitor.sources.mqtt import MqttSource
from monitor.sources.opcua import OpcuaSource
from monitor.sources.remote import introduce_owner
from monitor.sources.stdin import StdinSource

SourceConfig = Annotated[
    StdinSource | FileSource | HttpSource | MqttSource | KafkaSource | OpcuaSource,
    Field(discriminator="type"),
    AfterValidator(introduce_owner),
]
