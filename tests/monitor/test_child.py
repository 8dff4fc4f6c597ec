import os
import select
import signal
import subprocess
import sys
from functools import partial

import pytest

from bsimon.monitor import child, spare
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
    monkeypatch.setattr(child, "_INSTALLATION", 0)
    with Child() as other, pytest.raises(ChildFailed):
        other.call(os.getpid)


def test_any_source_file_that_is_replaced_makes_another_installation(tmp_path):
    for folder in ("package", "core"):
        (tmp_path / folder).mkdir()
    (tmp_path / "package/core").symlink_to(tmp_path / "core")
    (tmp_path / "core/model.py").touch()
    before = child._installation(tmp_path / "package")
    (tmp_path / "core/model.nbi").touch()
    assert child._installation(tmp_path / "package") == before
    os.utime(tmp_path / "core/model.py", (1, 1))
    assert child._installation(tmp_path / "package") != before


def test_a_child_imports_nothing_from_the_folder_that_a_notebook_has_moved_to(monkeypatch, tmp_path):
    (tmp_path / "queue.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    with Child() as other:
        assert other.call(os.getcwd) == [str(tmp_path)]


SCRIPT = """
import signal, sys, threading
from functools import partial

sys.modules["fcntl"] = None
signal.signal(signal.SIGINT, signal.default_int_handler)
from bsimon.monitor.child import Child

print("started", flush=True)
work = partial(exec, "import time; pipe = open('pipe', 'wb', 0); pipe.write(b'!'); time.sleep(900)")
threading.Thread(target=Child().call, args=(work,), daemon=True).start()
sys.stdin.read()
"""


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_a_script_without_a_main_guard_runs_once_and_leaves_no_child_at_work(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    os.mkfifo(tmp_path / "pipe")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as script,
        (tmp_path / "pipe").open("rb") as pipe,
    ):
        assert pipe.read(1) == b"!"
        if ending:
            script.send_signal(ending)
        assert script.communicate()[0] == b"started\n"
        assert select.select([pipe], [], [], 60)[0], "the child lives on"
        assert pipe.read() == b""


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


def test_without_a_limit_spare_memory_is_the_machines(tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text("MemFree:  10 kB\nMemAvailable:     300 kB\n")
    assert spare_bytes(tmp_path) == 300 * 1024


@pytest.mark.parametrize(
    ("cores", "megabytes", "processes"), [(1, 9000, 0), (4, 9000, 3), (4, 1100, 2), (4, 500, 0), (4, -900, 0)]
)
def test_a_child_needs_a_core_and_memory_to_spare(monkeypatch, cores, megabytes, processes):
    monkeypatch.setattr(spare.pl, "thread_pool_size", lambda: cores)
    monkeypatch.setattr(spare, "spare_bytes", lambda _: megabytes << 20)
    assert spare_processes() == processes
