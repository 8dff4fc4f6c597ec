"""Where alerts go. A notifier is one module, with its settings and its sending, and one entry here."""

from typing import Annotated

from pydantic import Field

from bsimon.monitor.notify.alertmanager import AlertmanagerNotifier
from bsimon.monitor.notify.apprise import AppriseNotifier
from bsimon.monitor.notify.webhook import WebhookNotifier

NotifierConfig = Annotated[
    AlertmanagerNotifier | WebhookNotifier | AppriseNotifier, Field(discriminator="type")
]
