"""A real Prometheus."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from tests.support.daemon import request
from tests.support.programs import free_port, require


@contextmanager
def prometheus_scraping(target_port, folder):
    """Yields a function that runs a query and returns its series, of which there are none until it is up."""
    job = {"job_name": "bsimon", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    config = folder / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    port = free_port()
    command = [
        require("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]

    def query(expression):
        assert process.poll() is None, "Prometheus has ended"
        with suppress(ConnectionError):
            reply = request(port, "GET", f"/api/v1/query?{urlencode({'query': expression})}")
            if reply.status != 503:
                return reply.json()["data"]["result"]
        return []

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()
