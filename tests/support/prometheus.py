"""A real Prometheus, and a real node_exporter."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from tests.support.daemon import request
from tests.support.programs import free_port, require, wait_for


@contextmanager
def prometheus(folder, *flags, port=None, **config):
    """Yields its port, once it is ready. `config` has the sections of its config file."""
    path, port = folder / "prometheus.yml", port or free_port()
    path.write_text(json.dumps(config))
    command = [
        require("prometheus"),
        f"--config.file={path}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--log.level=warn",
        *flags,
    ]
    with _serving(command, port, "/-/ready"):
        yield port


def scraping(target_port, job="bsimon"):
    """A config, for `prometheus`."""
    job = {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    return {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}


def query(port, expression):
    reply = request(port, "GET", f"/api/v1/query?{urlencode({'query': expression})}")
    return reply.json()["data"]["result"]


@contextmanager
def prometheus_scraping(target_port, folder):
    """Yields a function that runs a query and returns its series."""
    with prometheus(folder, **scraping(target_port)) as port:
        yield lambda expression: query(port, expression)


def write_history(folder, samples):
    """A past for the Prometheus that will run in `folder`. `samples` are (series, seconds, value)."""
    path = folder / "history.txt"
    path.write_text("".join(f"{series} {value!r} {time}\n" for series, time, value in samples) + "# EOF\n")
    command = [require("promtool"), "tsdb", "create-blocks-from", "openmetrics", path, folder / "tsdb"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def node_exporter():
    """Yields its port."""
    port = free_port()
    collectors = [
        f"--collector.{name}" for name in ("cpu", "diskstats", "loadavg", "meminfo", "netdev", "stat")
    ]
    command = [
        require("prometheus-node-exporter"),
        f"--web.listen-address=127.0.0.1:{port}",
        "--log.level=error",
    ]
    with _serving([*command, "--collector.disable-defaults", *collectors], port, "/"):
        yield port


@contextmanager
def _serving(command, port, path):
    def is_ready():
        assert process.poll() is None, f"{command[0]} has ended"
        with suppress(ConnectionError):
            return request(port, "GET", path).status in (200, 401)

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready, command[0])
            yield
        finally:
            process.kill()
