"""What Windows users get. Windows itself is not run: what it lacks is taken away instead."""

import sys

from tests.support.programs import run_bsimon
from tests.support.readings import FLAGS, readings

PROGRAM = """
import os, signal, sys

for module in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[module] = None
del os.O_DIRECTORY, os.O_NONBLOCK, os.pread, signal.SIGHUP

import bsimon
import polars as pl
from bsimon.monitor.cli import main

for line in sys.argv[1:]:
    print("status", main(line.split()))
print("alerts", len(bsimon.replay(pl.read_csv("rows.csv"), time="ts", key="pump", baseline=600).alerts) > 0)
"""


def test_replay_learn_score_init_and_the_api_work_and_the_daemon_says_that_it_does_not(tmp_path):
    readings(1600, fault_from=1000).write_csv(tmp_path / "rows.csv")
    readings(600).write_csv(tmp_path / "healthy.csv")
    commands = [
        "learn healthy.csv --time ts --key pump --out pumps.baseline",
        f"replay rows.csv {' '.join(FLAGS)} --alerts alerts.jsonl --report report.html",
        "score healthy.csv",
        "init rows.csv",
        "demo --listen 127.0.0.1:0",
    ]
    done = run_bsimon(*commands, command=(sys.executable, "-c", PROGRAM), cwd=tmp_path)
    results = [line for line in done.stdout.splitlines() if line.startswith(("status ", "alerts "))]
    assert results == ["status 0"] * 4 + ["status 2", "alerts True"], done.stderr
    assert "needs Linux or macOS" in done.stderr
    assert (tmp_path / "pumps.baseline").exists()
