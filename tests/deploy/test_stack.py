"""The compose stack but for Grafana, as real programs on loopback, with the stack's own config files."""

import getpass
import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import urlencode

import yaml

from bsimon.monitor.sources.simulated import AILING_PUMP
from deploy.grafana.generate import FOLDER
from tests.support.daemon import RunningDaemon, request
from tests.support.programs import BSIMON, ROOT, free_port, require, wait_for

COMPOSE = ROOT / "deploy/compose"
VARIABLES = {
    "$monitor": "pumps",
    "$stream": AILING_PUMP,
    "$feature": "vibration",
    "$instance": ".*",
    "$__range": "5m",
    "$__rate_interval": "1m",
    # No change settles in so short a run. Its causes have the same labels as those of drift.
    "bsimon_change_cause": "bsimon_alert_cause",
}


class Stack:
    def __init__(self, folder, ending):
        self._folder, self._ending, self._processes = folder, ending, []
        self.ports = {name: free_port() for name in ("mosquitto", "alertmanager", "prometheus")}

        broker = {
            "listener 1883": f"listener {self.ports['mosquitto']} 127.0.0.1\nuser {getpass.getuser()}",
            "/mosquitto/data": str(folder),
        }
        self._serve("mosquitto", require("mosquitto"), "-c", self._config("mosquitto.conf", broker))
        services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]
        self._start(*BSIMON, *map(self._localised, services["plant"]["command"]))
        self._serve(
            "alertmanager",
            require("prometheus-alertmanager"),
            f"--config.file={COMPOSE / 'alertmanager.yml'}",
            f"--storage.path={folder}",
            "--cluster.listen-address=",
            f"--web.listen-address=127.0.0.1:{self.ports['alertmanager']}",
        )
        # With checkpoints often, and a way to send it a bad record, every panel has something to show.
        extra = "checkpoint_every: 1s\nmonitors:\n  - {name: posted, source: {type: http}}"
        config = self._config("bsimon.yaml", {"monitors:": extra})
        self.daemon = RunningDaemon(["run", config], folder / "bsimon.log")
        ending.callback(self.daemon.kill)
        self.ports["bsimon"] = self.daemon.wait_until_ready().port
        quicker = {"15s": "1s", "5s": "1s", "rules.yml": str(ROOT / "deploy/prometheus/rules.yml")}
        self._serve(
            "prometheus",
            require("prometheus"),
            f"--config.file={self._config('prometheus.yml', quicker)}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address=127.0.0.1:{self.ports['prometheus']}",
        )

    def ask(self, service, path, **parameters):
        assert all(process.poll() is None for process in self._processes)
        reply = request(self.ports[service], "GET", f"{path}?{urlencode(parameters)}")
        assert reply.status in (200, 503), (parameters, reply.text)
        return reply.json() if reply.status == 200 else None

    def query(self, expression, is_range=False):
        span = {"start": time.time() - 60, "end": time.time(), "step": 1} if is_range else {}
        answer = self.ask("prometheus", "/api/v1/query" + "_range" * is_range, query=expression, **span)
        return answer and answer["data"]["result"]

    def _localised(self, text):
        for name, port in self.ports.items():
            text = re.sub(rf"\b{name}:\d+", f"127.0.0.1:{port}", text)
        return text

    def _config(self, name, changes):
        text = (COMPOSE / name).read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (self._folder / name).write_text(self._localised(text))
        return self._folder / name

    def _start(self, *command):
        process = self._ending.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        self._ending.callback(process.kill)
        self._processes.append(process)

    def _serve(self, name, *command):
        def is_listening():
            assert self._processes[-1].poll() is None, f"{name} has ended"
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.ports[name])):
                return True
            return False

        self._start(*command)
        wait_for(is_listening, name)


def queries():
    """Of every panel, annotation and variable, with whether it asks for a range of time."""
    for path in FOLDER.iterdir():
        board = json.loads(path.read_text())
        yield from ((each["expr"], each["range"]) for panel in board["panels"] for each in panel["targets"])
        yield from ((each["expr"], True) for each in board["annotations"].get("list", ()))
        for variable in board["templating"]["list"]:
            if variable["type"] == "query":
                selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
                yield f"count by ({label}) ({selector}) unless on ({label}) vector(1)", False


def filled(expression):
    for name, value in VARIABLES.items():
        expression = expression.replace(name, value)
    return expression


def test_the_plant_s_fault_is_announced_once_and_every_dashboard_query_has_data(tmp_path):
    with ExitStack() as ending:
        stack = Stack(tmp_path, ending)
        assert stack.daemon.post("/ingest/posted", '{"flow": 1}\nnot JSON\n').json()["rejected"] == 1

        wait_for(lambda: stack.query("bsimon_alerting == 1"), "the fault")
        seen_at = time.time()
        for expression, is_range in queries():
            wait_for(partial(stack.query, filled(expression), is_range), expression)

        evaluated = f"timestamp(monitor:bsimon_alertmanager_delivering:count) > {seen_at + 2}"
        wait_for(lambda: stack.query(evaluated), "the rules to see the fault")
        assert stack.query('ALERTS{alertname="BsimonDrift"}') == []
        (alert,) = wait_for(lambda: stack.ask("alertmanager", "/api/v2/alerts"), "the alert")
        assert (alert["labels"]["alertname"], alert["labels"]["stream"]) == ("BsimonDrift", AILING_PUMP)
        assert "vibration" in alert["annotations"]["summary"]
        assert stack.query('bsimon_rows_rejected_total{monitor="pumps"} > 0') == []
