"""Each notifier alone, its settings, and `bsimon notify`."""

import asyncio
import email
import email.policy
import email.utils
import html
import math
import socketserver
import ssl
import threading
import time
from base64 import b64encode
from dataclasses import replace
from urllib.parse import parse_qs

import pytest
import trustme
from pydantic import TypeAdapter

from bsimon.monitor.alerts.notifiers import NotifierConfig, http
from bsimon.monitor.alerts.notifiers.base import Refusal
from bsimon.monitor.alerts.notifiers.notice import Notice
from bsimon.monitor.cli import main
from bsimon.monitor.config.load import load_config
from bsimon.monitor.engine.output import Alert, NamedCause
from bsimon.monitor.errors import UserError
from tests.support.programs import free_port, run_bsimon
from tests.support.receivers import Receiver
from tests.support.snapshots import HOSTILE_NAMES

MONITORS = "monitors: [{name: pumps, source: {type: http}}, {name: fans, source: {type: http}}]\n"


def notice(stream="p7", causes=()):
    return Notice("pumps", Alert(stream, 9, None, "firing", f"{stream}: it shakes", causes), "http://site", 1)


def attempt(notices, **settings):
    return asyncio.run(TypeAdapter(NotifierConfig).validate_python(settings).attempt(notices))


@pytest.fixture
def config(tmp_path):
    def write(*notifiers, more=""):
        path = tmp_path / "config.yaml"
        path.write_text(MONITORS + more + "notify:\n" + "".join(f"  - {each}\n" for each in notifiers))
        return path

    return write


@pytest.mark.parametrize("stream", [*HOSTILE_NAMES, "a&monitor=b#c+d/e"])
def test_a_link_leads_to_its_incident(stream):
    page, query = notice(stream).link.split("?")
    assert page == "http://site/#/incident"
    assert parse_qs(query, keep_blank_values=True) == {
        "monitor": ["pumps"],
        "stream": [stream],
        "id": [notice(stream).alert.id],
    }


def test_a_webhook_gets_valid_json_and_its_headers():
    cause = NamedCause("volume", "2", "vibration", math.inf, 1.0, "it varies")
    with Receiver() as hook:
        url = f"http://ann:p%40ss@{hook.address}/in?key=1"
        assert not attempt([notice(causes=(cause,))], type="webhook", url=url, headers={"x-plant": "north"})
    (post,), (alert,) = hook.posts, hook.alerts
    assert (post.path, post.headers["X-Plant"]) == ("/in?key=1", "north")
    assert post.headers["Authorization"] == f"Basic {b64encode(b'ann:p@ss').decode()}"
    assert (alert["stream"], alert["url"], alert["causes"][0]["value"]) == ("p7", notice().link, None)


@pytest.mark.parametrize(
    ("kind", "scheme"), [("webhook", "http"), ("alertmanager", "http"), ("apprise", "json")]
)
@pytest.mark.parametrize("status", [307, 400, 401, 503])
def test_a_failure_names_its_status_and_no_secret_and_follows_no_redirect(kind, scheme, status, caplog):
    with Receiver(lambda post: status) as hook:
        failure = attempt([notice()], type=kind, url=f"{scheme}://ann:hush@{hook.address}/hush")
    assert str(status) in str(failure)
    assert isinstance(failure, Refusal) == (status == 400)
    assert "hush" not in str(failure) + caplog.text
    assert len(hook.posts) == 1


@pytest.mark.parametrize(
    ("retry_after", "seconds"),
    [
        ("120", 120),
        ("Sun, 06 Nov 1994 08:51:07 GMT", 90),
        ("Sunday, 06-Nov-94 08:51:07 GMT", 90),
        ("Sun Nov  6 08:51:07 1994", 90),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("Sun, 66 Nov 1994 08:51:07 GMT", 0),
        ("soon", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date_by_the_receivers_clock(retry_after, seconds):
    with Receiver(lambda post: 429) as hook:
        hook.headers = {"Retry-After": retry_after, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}
        assert attempt([notice()], type="webhook", url=hook.url).retry_after == seconds


def test_a_receiver_without_a_clock_is_taken_to_have_ours():
    with Receiver(lambda post: 503) as hook:
        hook.headers = {"Retry-After": email.utils.formatdate(time.time() + 3600, usegmt=True)}
        assert 3000 < attempt([notice()], type="webhook", url=hook.url).retry_after <= 3600


def test_slack_gets_text_in_which_names_are_no_markup():
    with Receiver() as chat:
        assert not attempt(
            [notice("<!channel> *a*&b")], type="webhook", url=f"{chat.url}/services/T01/B02/x9"
        )
    message = chat.posts[0].content
    text, link = message["text"].replace("\N{ZERO WIDTH SPACE}", "").splitlines()
    assert text == "[FIRING] pumps: &lt;!channel&gt; *a*&amp;b: it shakes"
    assert (html.unescape(link), message["mrkdwn"]) == (notice("<!channel> *a*&b").link, False)


@pytest.mark.parametrize(
    ("path", "keeps_alerts"),
    [
        (
            "/workflows/1f/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sig=a",
            True,
        ),
        ("/powerautomate/automations/direct/workflows/1f/triggers/manual/paths/invoke?sig=a", True),
        ("/webhookb2/1f@2e/IncomingWebhook/3d/4c", False),
    ],
)
def test_teams_gets_a_card(path, keeps_alerts):
    with Receiver() as chat:
        assert not attempt([notice("*p7*"), notice("p8")], type="webhook", url=chat.url + path)
    assert chat.posts[0].path == path, "the signature covers the query as it is written"
    message = chat.posts[0].content
    (attachment,) = message["attachments"]
    assert (message["type"], "alerts" in message) == ("message", keeps_alerts)
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert [run["text"] for run in runs[::2]] == [
        f"[FIRING] pumps: {name}: it shakes" for name in ("*p7*", "p8")
    ]
    assert [run["selectAction"]["url"] for run in runs[1::2]] == [notice("*p7*").link, notice("p8").link]


def test_a_silent_receiver_times_out(monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.1)
    released = threading.Event()
    with Receiver(lambda post: released.wait() and 200) as hook:
        failure = attempt([notice()], type="webhook", url=hook.url)
        released.set()
    assert "no answer" in str(failure)


def test_a_token_goes_only_to_a_server_that_is_trusted(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Receiver(tls=context) as hook:
        settings = {"type": "alertmanager", "url": f"{hook.url}/prefix/", "token": "hush"}
        assert "tls.ca" in str(attempt([notice()], **settings))
        assert not attempt([notice()], **settings, tls={"ca": tmp_path / "ca.pem"})
    (post,) = hook.posts
    assert (post.path, post.headers["Authorization"]) == ("/prefix/api/v2/alerts", "Bearer hush")


def test_names_cannot_mention_or_link_in_a_chat():
    with Receiver() as chat:
        name = "@everyone <!channel> [a](https://b.invalid)\nforged"
        assert not attempt([notice(name)], type="apprise", url=f"json://{chat.address}")
    text, link = chat.posts[0].content["message"].splitlines()
    assert link == notice(name).link
    assert text.replace("\N{ZERO WIDTH SPACE}", "") == f"[FIRING] pumps: {name}: it shakes".replace("\n", " ")
    assert not any(markup in text for markup in ("@everyone", "<!channel", "](", "://"))


def test_names_stay_text_in_a_mail():
    mails = []

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"mailto://127.0.0.1:{server.server_address[1]}?from=a@example.com&to=b@example.com"
        assert not attempt([notice("<b>泵</b>\r\nBcc: c")], type="apprise", url=url)
    mail = email.message_from_bytes(mails[0], policy=email.policy.default)
    assert (mail["Subject"], mail["Bcc"]) == ("[FIRING] pumps: <b>泵</b> Bcc: c: it shakes", None)
    assert not any(
        "<b>" in part.get_content() for part in mail.walk() if part.get_content_subtype() == "html"
    )
    assert "http://site/#/incident?monitor=pumps&stream=" in mail.get_body(("plain",)).get_content()


def test_a_notifier_keeps_its_name_in_any_order_and_with_a_new_password(config):
    def names(*notifiers):
        return list(load_config(config(*notifiers)).notifiers)

    one, other = '{type: webhook, url: "http://u:old@a/"}', '{type: webhook, url: "http://b/"}'
    assert names(one, other) == names(other, one.replace("old", "new"))[::-1]
    assert names(one, '{type: webhook, url: "http://b/", name: pager}') == ["webhook", "pager"]


@pytest.mark.parametrize(
    ("notifiers", "cause"),
    [
        (["{type: webhook, url: hush}"], "line 3: notify.0..url: must be a URL"),
        (['{type: webhook, url: "http://a:hush/"}'], "must be a URL"),
        (['{type: apprise, url: "nothing://hush"}'], "Apprise knows"),
        (['{type: webhook, url: "http://a", monitors: pump}'], "the monitors are pumps, fans"),
        (['{type: webhook, url: "http://a/hush"}'] * 2, "give each a `name`"),
        (['{type: webhook, url: "http://u:hush@a", token: hush}'], "only one of"),
        (['{type: webhook, url: "http://a", headers: {X-Key: "hush\\nb: c"}}'], "one line"),
        (['{type: webhook, url: "http://a", headers: {X-Key:hush}}'], "NAME: VALUE"),
        (['{type: webhook, url: "http://a", tokn: hush}'], "nearest known key is 'token'"),
        (['{type: alertmanager, url: "http://a", labels: {stream: b}}'], "other than"),
        (
            ['{type: webhook, url: "https://events.pagerduty.com/v2/enqueue?hush"}'],
            "apprise` with pagerduty://",
        ),
        (['{type: webhook, url: "https://discord.com/api/webhooks/1/hush"}'], "use `type: apprise`"),
    ],
)
def test_a_bad_notifier_is_explained_without_its_secret(config, notifiers, cause):
    with pytest.raises(UserError, match=cause) as error:
        load_config(config(*notifiers))
    assert "hush" not in str(error.value)


def test_links_lead_to_the_listening_address_unless_told_otherwise(config):
    assert load_config(config(more="listen: '[::1]:81'\n")).site() == "http://[::1]:81"
    assert load_config(config(more="listen: 0\n")).site(82) == "http://127.0.0.1:82"
    assert load_config(config(more="external_url: https://a/b/\n")).site(82) == "https://a/b"


def test_the_command_gives_a_result_for_each_notifier(config):
    with Receiver() as hook:
        dead = f"127.0.0.1:{free_port()}/hush"
        path = config(
            f'{{type: alertmanager, url: "http://{dead}"}}',
            f'{{type: webhook, url: "{hook.url}"}}',
            f'{{type: apprise, url: "json://{dead}"}}',
        )
        result = run_bsimon("notify", path)
        assert main(["notify", str(path), "--notifier", "webhook"]) == 0
    first, second, third = result.stdout.splitlines()
    assert (first, second) == ("alertmanager: FAILED: connection refused", "webhook: delivered")
    assert third.startswith("apprise: FAILED")
    assert (result.returncode, result.stderr, "hush" in result.stdout) == (1, "", False)
    assert [alert["test"] for alert in hook.alerts] == [True, True]
    assert main(["notify", str(config())]) == 2


@pytest.mark.parametrize(
    ("changes", "headline", "tone", "name", "severity"),
    [
        ({}, "[FIRING]", "warning", "BsimonDrift", "critical"),
        ({"kind": "change"}, "[CHANGED]", "info", "BsimonChange", "info"),
        ({"status": "resolved", "reason": "recovered"}, "[RESOLVED]", "success", "BsimonDrift", "critical"),
        ({"status": "resolved", "reason": "settled"}, "[SETTLED]", "info", "BsimonDrift", "critical"),
    ],
)
def test_a_change_wakes_nobody_and_only_a_recovery_is_good_news(changes, headline, tone, name, severity):
    notices = [replace(given := notice(), alert=replace(given.alert, id="7", began=10**18, **changes))]
    with Receiver() as hook:
        assert not attempt(notices, type="apprise", url=f"json://{hook.address}")
        assert not attempt(notices, type="alertmanager", url=hook.url, labels={"severity": "critical"})
    chat, (entry,) = (post.content for post in hook.posts)
    assert (chat["title"].split()[0], chat["type"]) == (headline, tone)
    assert (entry["labels"]["alertname"], entry["labels"]["severity"]) == (name, severity)
    known = [entry["annotations"].get(each) for each in ("id", "began", "reason")]
    assert known == ["7", "2001-09-09T01:46:40Z", changes.get("reason")]
