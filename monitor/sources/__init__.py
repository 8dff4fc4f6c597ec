"""Where bytes come from. A source is one module, with its settings and its reading, and one entry here."""

from typing import Annotated

from pydantic import AfterValidator, Field

from bsimon.monitor.sources.file import FileSource
from bsimon.monitor.sources.http import HttpSource
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.mqtt import MqttSource
from bsimon.monitor.sources.opcua import OpcuaSource
from bsimon.monitor.sources.prometheus import PrometheusSource
from bsimon.monitor.sources.remote import introduce_owner
from bsimon.monitor.sources.stdin import StdinSource

SourceConfig = Annotated[
    StdinSource | FileSource | HttpSource | MqttSource | KafkaSource | OpcuaSource | PrometheusSource,
    Field(discriminator="type"),
    AfterValidator(introduce_owner),
]
