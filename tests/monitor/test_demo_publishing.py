import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.programs import free_port, run_bsimon


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--publish", "broker"], "must be mqtt://HOST:PORT"),
        (["--publish", "mqtt://127.0.0.1:{port}"], "cannot connect to mqtt://127.0.0.1:"),
        (["--publish", "mqtt://127.0.0.1:{port}", "--listen", "0"], "--listen has no use"),
    ],
)
def test_a_mistake_is_named(flags, cause):
    done = run_bsimon("demo", *(flag.format(port=free_port()) for flag in flags))
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_refused_login_ends_it_without_showing_the_password(tmp_path):
    broker = Mosquitto(tmp_path, "allow_anonymous false").start()
    try:
        done = run_bsimon("demo", "--publish", broker.url.replace("//", "//plant:hunter2@"))
    finally:
        broker.stop()
    assert done.returncode == 2
    assert "refused the login: Not authorized" in done.stderr
    assert "hunter2" not in done.stderr
