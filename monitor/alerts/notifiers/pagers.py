"""Pagers, through Apprise: an incident for each alert, which closes when the alert ends.

Apprise by itself would know an incident by its title, which differs at its end, or not at all.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from bsimon.monitor.alerts.notifiers.apprise import AppriseNotifier
from bsimon.monitor.alerts.notifiers.base import TIMEOUT_SECONDS, Failure, Notifier, failure_of
from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.alerts.notifiers.wording import body, title

_LONGEST_SUMMARY = 1024
"""PagerDuty refuses a longer one."""
_Text = tuple[str, str] | None
"""The title and body for Apprise to send; None if the work is done."""


class PagerNotifier(AppriseNotifier):
    MOST_AT_ONCE: ClassVar[int] = 1
    SPACING_SECONDS: ClassVar[float] = 0.5

    def _send(self, notices: Sequence[Notice]) -> None:
        (notice,), client = notices, self.client()
        service = client[0]
        if text := _PAGERS[type(service).__name__](service, notice):
            alert = notice.alert
            tone = "success" if not alert.firing else "info" if alert.kind == "change" else "warning"
            self._notify(client, *text, tone)


def as_pager(notifier: Notifier) -> Notifier:
    """The notifier itself, unless its URL is that of a pager."""
    if isinstance(notifier, AppriseNotifier) and type(notifier.client()[0]).__name__ in _PAGERS:
        return PagerNotifier.model_construct(notifier.model_fields_set, **dict(notifier))
    return notifier


def _key(notice: Notice, given: str | None) -> str:
    """The same from an alert's firing to its end, in any daemon. A key in the URL goes in front."""
    return f"{(given or 'bsimon')[:200]}-{hashlib.sha256(repr(notice.identity).encode()).hexdigest()[:32]}"


def _pagerduty(service: Any, notice: Notice) -> _Text:
    service.dedup, service.action = _key(notice, service.dedup), "map"
    service.click = service.click or notice.link
    if notice.alert.kind == "change":
        service.severity = "info"
    summary = body([notice])
    service.details["description"] = summary
    return "", summary.partition("\n")[0][:_LONGEST_SUMMARY]


def _opsgenie(service: Any, notice: Notice) -> _Text:
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    return _by_alias(service, notice, OPSGENIE_API_LOOKUP[service.region_name])


def _jira(service: Any, notice: Notice) -> _Text:
    from apprise.plugins.jira import JIRA_API_LOOKUP

    return _by_alias(service, notice, JIRA_API_LOOKUP[service.region_name])


def _by_alias(service: Any, notice: Notice, address: str) -> _Text:
    """Opsgenie's API, which Jira Service Management has taken over."""
    import requests

    service.alias = _key(notice, service.alias)
    if notice.alert.firing:
        # All responders go in one request, since a second with the same alias would count as a repeat.
        service.action, service.batch_size = "new", service.default_batch_size
        if notice.alert.kind == "change":
            service.priority = 5
        return title([notice]), body([notice])
    # Apprise closes only what the same client has opened, so this request is made here.
    try:
        answer = requests.post(
            f"{address}/{service.quote(service.alias, safe='')}/close",
            params={"identifierType": "alias"},
            json={"source": "bsimon", "note": body([notice])},
            headers={"Authorization": f"GenieKey {service.apikey}", "User-Agent": "bsimon"},
            verify=service.verify_certificate,
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
        )
    except requests.RequestException as error:
        raise Failure(f"no answer came ({type(error).__name__})") from None
    if not 200 <= answer.status_code < 300:
        raise failure_of(answer.status_code)
    return None


def _splunk_on_call(service: Any, notice: Notice) -> _Text:
    service.entity_id = _key(notice, service.entity_id)
    if not notice.alert.firing:
        service.action = "recovery"
    elif notice.alert.kind == "change":
        service.action = "info"
    return title([notice]), body([notice])


def _pagertree(service: Any, notice: Notice) -> _Text:
    service.thirdparty, service.action = _key(notice, service.thirdparty), "map"
    if notice.alert.kind == "change":
        service.urgency = "low"
    return title([notice]), body([notice])


_PAGERS: dict[str, Callable[[Any, Notice], _Text]] = {
    "NotifyPagerDuty": _pagerduty,
    "NotifyOpsgenie": _opsgenie,
    "NotifyJira": _jira,
    "NotifySplunk": _splunk_on_call,
    "NotifyPagerTree": _pagertree,
}
"""By the name of Apprise's class. Each sets the service up for one alert."""
