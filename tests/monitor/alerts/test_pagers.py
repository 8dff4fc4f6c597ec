"""Each pager against a stand-in on loopback, which keeps incidents by the rules of that service's API."""

import asyncio
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from apprise.plugins import jira, opsgenie, pagerduty, pagertree, splunk
from pydantic import TypeAdapter

from bsimon.monitor.alerts.notifiers import NotifierConfig
from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.engine.output import Alert
from tests.support.receivers import Receiver

URLS = {
    "pagerduty": "pagerduty://hush@hush",
    "opsgenie": "opsgenie://hush/@ann/#fitters",
    "jira": "jira://hush",
    "splunk": "splunk://route@hush",
    "pagertree": "pagertree://int_hushhush",
}


class Pager(Receiver):
    """`open` has the level of each open incident, by its key."""

    def __init__(self):
        super().__init__(self._answer)
        self.open = {}

    def _answer(self, post):
        key, level = getattr(self, f"_{post.path.split('/')[1]}")(post, post.content)
        if level is None:
            self.open.pop(key, None)
        else:
            self.open.setdefault(key, level)
        return 202 if "pagertree" not in post.path and "splunk" not in post.path else 200

    def _pagerduty(self, post, event):
        assert event["routing_key"] == "hush"
        assert len(event["dedup_key"]) <= 255
        if event["event_action"] == "resolve":
            return event["dedup_key"], None
        assert len(event["payload"]["summary"]) <= 1024
        return event["dedup_key"], event["payload"]["severity"]

    def _opsgenie(self, post, alert):
        assert post.headers["Authorization"] == "GenieKey hush"
        url = urlsplit(post.path)
        if url.path.endswith("/close"):
            assert parse_qs(url.query) == {"identifierType": ["alias"]}
            return unquote(url.path.split("/")[-2]), None
        assert len(alert["message"]) <= 130
        return alert["alias"], alert["priority"]

    def _splunk(self, post, event):
        return event["entity_id"], None if event["message_type"] == "RECOVERY" else event["message_type"]

    def _pagertree(self, post, event):
        return event["id"], None if event["event_type"] == "resolve" else event.get("urgency", "usual")


@pytest.fixture(autouse=True)
def pager(monkeypatch):
    """Every address that Apprise has for these services leads to it."""
    with Pager() as pager:
        pager.reply = b'{"requestId": "1"}'
        for table, name in (
            (pagerduty.PAGERDUTY_API_LOOKUP, "pagerduty"),
            (opsgenie.OPSGENIE_API_LOOKUP, "opsgenie"),
            (jira.JIRA_API_LOOKUP, "opsgenie"),
        ):
            for region in table:
                monkeypatch.setitem(table, region, f"{pager.url}/{name}/{region}")
        monkeypatch.setattr(splunk.NotifySplunk, "notify_url", f"{pager.url}/splunk")
        monkeypatch.setattr(pagertree.NotifyPagerTree, "notify_url", f"{pager.url}/pagertree")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield pager


def notifier(url):
    made = TypeAdapter(NotifierConfig).validate_python({"type": "apprise", "url": url})
    services = (pagerduty, opsgenie, jira, splunk, pagertree)
    assert type(made.client()[0]) in [each for module in services for each in vars(module).values()]
    return made


def send(url, stream, status="firing", site="http://site", **more):
    """By a new notifier each time, as after a restart."""
    alert = Alert(stream, 9, None, status, f"{stream} is {status}", **more)
    return asyncio.run(notifier(url).attempt([Notice("pumps", alert, site, 1)]))


@pytest.mark.parametrize("service", URLS)
def test_each_alert_has_one_incident_which_closes_when_it_ends(pager, service):
    url, long = URLS[service], "泵/?#" * 400
    assert not send(url, "p7")
    (first,) = pager.open
    assert not any([send(url, "p7"), send(url, long), send(url, "p7", kind="stale")])
    assert len(pager.open) == 3
    assert not send(url, "p7", "resolved", reason="recovered", site="http://another-worker")
    assert len(pager.open) == 2
    assert first not in pager.open
    assert not any(
        [send(url, long, "resolved", reason="accepted"), send(url, "p7", "resolved", kind="stale")]
    )
    assert not pager.open


@pytest.mark.parametrize(
    ("service", "query", "levels"),
    [
        ("pagerduty", "severity=critical&dedup=north", ["critical", "info"]),
        ("opsgenie", "priority=1&alias=north/1", ["P1", "P5"]),
        ("jira", "alias=north", ["P3", "P5"]),
        ("splunk", "action=critical&entity_id=north", ["CRITICAL", "INFO"]),
        ("pagertree", "urgency=high&tid=north", ["high", "low"]),
    ],
)
def test_a_drift_that_settles_goes_on_at_the_lowest_level(pager, service, query, levels):
    url = f"{URLS[service]}?{query}"
    assert not any([send(url, "p7"), send(url, "p7", kind="change")])
    assert list(pager.open.values()) == levels
    assert all(key.startswith("north") for key in pager.open)
    assert not send(url, "p7", "resolved", reason="settled")
    assert list(pager.open.values()) == levels[1:]


def test_opsgenie_hears_of_every_responder_at_once_and_in_its_region(pager):
    url = f"{URLS['opsgenie']}?region=eu"
    assert not any([send(url, "p7"), send(url, "p7", "resolved")])
    assert len(pager.posts[0].content["responders"]) == 2
    assert [post.path.split("/")[2] for post in pager.posts] == ["eu", "eu"]


@pytest.mark.parametrize("status", ["firing", "resolved"])
@pytest.mark.parametrize("service", URLS)
def test_a_refusal_is_a_failure_that_shows_no_key(pager, service, status, caplog):
    pager.answer = lambda post: 429
    failure = str(send(URLS[service], "p7", status))
    assert "429" in failure
    assert "hush" not in failure + caplog.text


def test_alerts_are_never_gathered_into_one_incident():
    assert notifier(URLS["pagerduty"]).MOST_AT_ONCE == 1
