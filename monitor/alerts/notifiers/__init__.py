"""Where alerts go. A notifier is one module, with its settings and its sending, and one entry here."""

from typing import Annotated

from pydantic import AfterValidator, Field

from bsimon.monitor.alerts.notifiers.alertmanager import AlertmanagerNotifier
from bsimon.monitor.alerts.notifiers.apprise import AppriseNotifier
from bsimon.monitor.alerts.notifiers.pagers import as_pager
from bsimon.monitor.alerts.notifiers.webhook import WebhookNotifier

NotifierConfig = Annotated[
    AlertmanagerNotifier | WebhookNotifier | AppriseNotifier,
    Field(discriminator="type"),
    AfterValidator(as_pager),
]
