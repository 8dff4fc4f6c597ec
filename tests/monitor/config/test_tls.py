import ssl
import subprocess

import pytest

from bsimon.monitor.config.tls import ClientTls
from tests.support.inlets import Reading
from tests.support.mosquitto import Mosquitto
from tests.support.programs import require, wait_for

RECIPE = """
req -new -x509 -days 1 -extensions v3_ca -nodes -subj /CN=plant -keyout ca.key -out ca.crt
genrsa -out server.key 2048
req -out server.csr -key server.key -new -subj /CN=localhost
x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 1
"""
"""The steps of mosquitto-tls(7)."""


@pytest.fixture
def strict_by_default(monkeypatch):
    """As Python is from 3.13 on."""
    create = ssl.create_default_context

    def create_strict(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)


@pytest.mark.usefixtures("strict_by_default")
def test_an_authority_made_by_mosquittos_recipe_is_trusted_and_only_one_that_is_named(tmp_path):
    for line in RECIPE.strip().splitlines():
        subprocess.run([require("openssl"), *line.split()], cwd=tmp_path, check=True, capture_output=True)
    broker = Mosquitto(tmp_path, f"certfile {tmp_path}/server.crt", f"keyfile {tmp_path}/server.key").start()
    url = f"mqtts://localhost:{broker.port}"
    reading = Reading({"type": "mqtt", "url": url, "topic": "plant", "tls": {"ca": tmp_path / "ca.crt"}})
    try:
        wait_for(lambda: len(reading.reports) > 1)
        assert reading.reports[1][0], reading.reports
    finally:
        reading.stop()
        broker.stop()
    assert ClientTls().context().verify_flags & ssl.VERIFY_X509_STRICT
