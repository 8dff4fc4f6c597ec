import asyncio
import os
import signal
import socket

import pytest

from bsimon.monitor.runtime.systemd import Systemd
from tests.support.programs import PATIENCE_SECONDS
from tests.support.readings import monitor_yaml


@pytest.fixture
def manager(tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(str(tmp_path_factory.mktemp("sd") / "notify"))
        channel.settimeout(PATIENCE_SECONDS)
        yield channel


def test_the_daemon_says_when_it_is_ready_reloading_and_stopping(manager, start_daemon):
    daemon = start_daemon(
        "monitors:\n" + monitor_yaml(), env=os.environ | {"NOTIFY_SOCKET": manager.getsockname()}
    )
    assert manager.recv(99) == b"READY=1"
    daemon.process.send_signal(signal.SIGHUP)
    assert manager.recv(99).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
    assert manager.recv(99) == b"READY=1"
    assert daemon.stop() == 0
    assert manager.recv(99) == b"STOPPING=1"


def test_the_watchdog_is_fed_only_while_scoring_is_healthy(manager):
    systemd = Systemd({"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "1000"})
    with pytest.raises(IndexError):
        asyncio.run(systemd.feed_watchdog([True, False, False, True].pop))
    systemd.stopping()
    assert [manager.recv(99) for _ in range(3)] == [b"WATCHDOG=1", b"WATCHDOG=1", b"STOPPING=1"]


def test_a_manager_that_has_gone_is_logged_and_no_more(tmp_path, caplog):
    Systemd({"NOTIFY_SOCKET": str(tmp_path / "gone")}).ready()
    assert "cannot reach systemd" in caplog.text
