"""A real daemon in a process of its own, and a client for it."""

import http.client
import json
import re
import signal
import subprocess
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import BSIMON, PATIENCE_SECONDS, wait_for


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class Scrape:
    def __init__(self, text):
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def select(self, name, **labels):
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def value(self, name, **labels):
        """Of the one series that matches, or None if there is none."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None


def request(port, method, path, body=None, headers=None):
    """A post of rows waits for its scores, however busy the machine is, unless `headers` say otherwise."""
    headers = {"Prefer": f"wait={PATIENCE_SECONDS}"} | (headers or {})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    try:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


class RunningDaemon:
    """`options` go to Popen. Standard output and standard error both go to the log."""

    def __init__(self, arguments, log_path, command=BSIMON, **options):
        self._log_path = log_path
        self.port = None
        with log_path.open("wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            self.process = subprocess.Popen([*command, *arguments, "--listen", "127.0.0.1:0"], **options)

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_for(self, condition, what="the condition"):
        def check():
            assert self.process.poll() is None, f"the daemon ended:\n{self.log}"
            assert "Traceback" not in self.log, self.log
            return condition()

        return wait_for(check, what)

    def wait_until_ready(self):
        self.port = int(self.wait_for(lambda: re.search(r"listening on http://.*:(\d+)/", self.log))[1])
        self.wait_for(lambda: self.get("/-/ready").status == 200, "readiness")
        return self

    def wait_for_metric(self, name, expected, **labels):
        self.wait_for(lambda: self.scrape().value(name, **labels) == expected, f"{name} = {expected}")

    def get(self, path, headers=None):
        return request(self.port, "GET", path, None, headers)

    def post(self, path, body, headers=None):
        return request(self.port, "POST", path, body, headers)

    def scrape(self):
        return Scrape(self.get("/metrics").text)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()
