"""The webhooks of Slack and Teams, which show a message only if it has their own form."""

import html
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import SplitResult

from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.alerts.notifiers.wording import body

# They are known by their paths, since each has several hosts, and a proxy may stand in front.
_SLACK = re.compile(r"/services/[TE][A-Z0-9]+/B[A-Z0-9]+/\w+/?$")
_TEAMS_CONNECTOR = re.compile(r"/webhook(b2)?/[^/]+/IncomingWebhook/")
_TEAMS_WORKFLOW = re.compile(r"/workflows/[^/]+/triggers/[^/]+/paths/invoke/?$")


def suited_to(address: SplitResult, notices: Sequence[Notice], message: dict[str, Any]) -> dict[str, Any]:
    """What to post: the webhook's own `message`, unless the address is a chat's."""
    if _SLACK.search(address.path):
        return {"text": html.escape(body(notices), quote=False), "mrkdwn": False, "unfurl_links": False}
    if _TEAMS_CONNECTOR.search(address.path):
        return _teams_message(notices)
    if _TEAMS_WORKFLOW.search(address.path):
        # Any flow of Power Automate or Logic Apps has such an address, and may be written for `message`.
        return message | _teams_message(notices)
    return message


def _teams_message(notices: Sequence[Notice]) -> dict[str, Any]:
    def block(line: str) -> dict[str, Any]:
        """A TextRun, since a TextBlock would read names as Markdown."""
        run: dict[str, Any] = {"type": "TextRun", "text": line}
        if line.startswith(f"{notices[0].site}/"):
            run |= {"text": "Open in bsimon", "selectAction": {"type": "Action.OpenUrl", "url": line}}
        return {"type": "RichTextBlock", "inlines": [run]}

    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [block(line) for line in body(notices).split("\n") if line],
        "msteams": {"width": "full"},
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}
