import os
import subprocess
import sys
from functools import partial

import pytest

from bsimon.monitor import child
from bsimon.monitor.child import Child, ChildFailed
from bsimon.monitor.spare import spare_bytes, spare_processes


def test_a_child_outlives_a_call_that_raises_or_prints_but_not_its_closing():
    with Child() as other:
        assert other.call(partial(int, "x")) == []
        assert other.call(partial(print, "noise")) == [None]
        [number] = other.call(os.getpid)
    assert number != os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(number, 0)


def test_a_child_that_dies_or_cannot_start_says_so(monkeypatch, tmp_path):
    with Child() as other, pytest.raises(ChildFailed):
        other.call(partial(os._exit, 1))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(ChildFailed):
        Child()


def test_a_child_of_another_installation_makes_no_call(monkeypatch):
    monkeypatch.setattr(child, "_INSTALLED_AT", 0)
    with Child() as other, pytest.raises(ChildFailed):
        other.call(os.getpid)


def test_a_script_without_a_main_guard_runs_once_and_leaves_no_child_at_work(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, threading, time\n"
        "from functools import partial\n"
        "from bsimon.monitor.child import Child\n"
        "child = Child()\n"
        "print(child.call(partial(os.open, 'pipe', os.O_WRONLY)) != [])\n"
        "threading.Thread(target=child.call, args=(partial(time.sleep, 900),), daemon=True).start()\n"
    )
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE) as script:
        assert (tmp_path / "pipe").read_bytes() == b""  # It returns once the child has ended.
        assert script.communicate()[0] == b"True\n"


def test_an_application_that_embeds_python_is_never_started_again(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/usr/bin/uwsgi")
    assert spare_processes() == 0


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used", "unlimited"),
    [
        ("0::", "", "memory.max", "anon", "max"),
        ("4:memory:", "memory", "memory.limit_in_bytes", "total_rss", 2**63),
    ],
)
def test_spare_memory_is_that_of_the_tightest_group(tmp_path, line, folder, limit, used, unlimited):
    assert spare_bytes(tmp_path) == float("inf")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:cpu:/\n{line}/slice/service\n")
    for name, most in (("slice", 1000), ("slice/service", unlimited)):
        (group := tmp_path / "sys/fs/cgroup" / folder / name).mkdir(parents=True)
        (group / limit).write_text(f"{most}\n")
        (group / "memory.stat").write_text(f"{used} 300\nfile 650\n")
    assert spare_bytes(tmp_path) == 700
