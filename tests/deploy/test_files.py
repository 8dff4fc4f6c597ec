"""The files under deploy/, each read by the program that it is for."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest
import yaml

from bsimon.core.results import Kind
from bsimon.monitor.metrics import DAEMON_FAMILIES, STREAM_FAMILIES
from deploy.grafana.generate import FOLDER, dashboards
from tests.support.programs import ROOT, require

COMPOSE = ROOT / "deploy/compose"
RULES = ROOT / "deploy/prometheus/rules.yml"
RULE_TESTS = Path(__file__).with_name("rules.test.yml")
UNIT = ROOT / "deploy/systemd/bsimon.service"
RUNBOOK = ROOT / "docs/runbook.md"


def run(program, *arguments, status=0, **options):
    done = subprocess.run([require(program), *arguments], capture_output=True, text=True, **options)
    assert (done.returncode == 0) == (status == 0), done.stdout + done.stderr
    return done


def test_the_unit_is_hardened():
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT)


def test_systemd_knows_every_line_of_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/bsimon/bin/bsimon", "/bin/true"))
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)


def test_the_rules_fire_when_they_should_and_only_then():
    run("promtool", "test", "rules", RULE_TESTS)


def test_every_rule_has_a_test_and_an_entry_in_the_runbook():
    alerts = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text()))
    assert alerts == set(re.findall(r"^### (Bsimon\w+)", RUNBOOK.read_text(), re.MULTILINE))


def test_the_rules_name_metrics_that_exist():
    served = {family.name for family in (*STREAM_FAMILIES, *DAEMON_FAMILIES)}
    assert set(re.findall(r"(?<!:)\bbsimon_\w+", RULES.read_text())) <= served


def test_the_runbook_covers_every_kind_of_cause():
    def kinds(text):
        cells = re.findall(r"^\| (`[^|]*)\|", text, re.MULTILINE)
        return set(re.findall(r"`([a-z]+)`", " ".join(cells))) - {"kind"}

    causes = (ROOT / "docs/detection.md").read_text().split("## Causes")[1].split("\n## ")[0]
    advice = RUNBOOK.read_text().split("## A machine has drifted")[1].split("\n## ")[0]
    assert kinds(advice) == kinds(causes) == set(get_args(Kind))


def test_the_dashboards_are_current():
    committed = {path: path.read_text() for path in FOLDER.iterdir()}
    assert committed == dashboards(), "run python -m deploy.grafana.generate"


@pytest.fixture
def services():
    return yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]


def test_compose_accepts_the_stack_but_not_without_a_password(tmp_path):
    (tmp_path / "empty").touch()
    bare = {name: value for name, value in os.environ.items() if name != "GRAFANA_PASSWORD"}
    command = ("docker-compose", "--env-file", tmp_path / "empty", "config", "--quiet")
    run(*command, cwd=COMPOSE, env=bare | {"GRAFANA_PASSWORD": "chosen"})
    assert "choose a password" in run(*command, status=1, cwd=COMPOSE, env=bare).stderr


def test_the_stack_is_reached_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 4
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_every_file_that_the_stack_mounts_exists(services):
    mounts = [mount.split(":") for service in services.values() for mount in service.get("volumes", ())]
    files = {inside: COMPOSE / outside for outside, inside, *_ in mounts if outside.startswith(".")}
    assert all(path.exists() for path in files.values())
    (provider,) = yaml.safe_load((COMPOSE / "grafana-dashboards.yml").read_text())["providers"]
    provisioned = {
        json.loads(path.read_text())["uid"] for path in files[provider["options"]["path"]].iterdir()
    }
    assert provisioned == {"bsimon-fleet", "bsimon-stream", "bsimon-daemon"}
