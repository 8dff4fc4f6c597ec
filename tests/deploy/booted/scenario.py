"""Runs inside the booted system, as its administrator, and prints what it saw."""

import json
import subprocess
import time
from pathlib import Path
from urllib.request import Request, urlopen

WATCHDOG_SECONDS = 5  # As in impatient.conf.
BUSY_SECONDS = WATCHDOG_SECONDS + 2


def systemctl(*arguments):
    return subprocess.run(["systemctl", *arguments, "bsimon"], capture_output=True, text=True)


def show(name):
    return systemctl("show", "--value", f"--property={name}").stdout.strip()


def ask(path, body=None):
    with urlopen(Request(f"http://127.0.0.1:19464{path}", body, {"Prefer": "wait=60"})) as reply:
        return reply.read().decode()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def configure(*names):
    monitors = [{"name": name, "source": {"type": "http"}, "baseline": {"size": 600}} for name in names]
    Path("/etc/bsimon/bsimon.yaml").write_text(json.dumps({"monitors": monitors}))


def main():
    seen = {}
    configure("pumps")
    assert systemctl("start").returncode == 0
    first = show("MainPID")
    seen["user"] = Path("/proc", first).stat().st_uid
    ask("/-/ready")
    ask("/ingest/pumps", Path("/results/rows.csv").read_bytes())
    seen["metrics"] = ask("/metrics")

    configure("pumps", "fans")
    seen["good reload"] = systemctl("reload").returncode
    wait_for(lambda: 'monitor="fans"' in ask("/metrics") and show("ActiveState") == "active")
    configure("twice", "twice")
    seen["bad reload"] = systemctl("reload").returncode
    seen["same process"] = show("MainPID") == first
    configure("pumps")

    # sitecustomize.py looks for this file.
    request = Path("/var/lib/bsimon/request")
    request.write_text(str(BUSY_SECONDS))
    request.rename(request.with_name("hang"))
    hung_at = time.monotonic()
    wait_for(lambda: show("MainPID") != first)
    seen["spared while busy"] = time.monotonic() - hung_at > BUSY_SECONDS
    wait_for(lambda: show("ActiveState") == "active")
    seen["restarts"] = int(show("NRestarts"))
    seen["metrics after"] = ask("/metrics")

    systemctl("stop")
    seen["result"] = show("Result")
    return seen


if __name__ == "__main__":
    try:
        print(json.dumps(main()))
    finally:
        subprocess.run(["journalctl", "--sync"])
        Path("/results/journal").write_bytes(subprocess.check_output(["journalctl", "--unit=bsimon"]))
