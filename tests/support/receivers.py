"""What takes notifications: a recording HTTP server, and a real Alertmanager."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.daemon import request
from tests.support.programs import free_port, require, wait_for


@dataclass(frozen=True)
class Post:
    path: str
    headers: Message
    content: object


class Receiver:
    """`answer` gives the status for a post, and may block. Those that got a 2xx are `taken`."""

    def __init__(self, answer=lambda post: 200, tls=None):
        self.answer, self.posts, self.taken = answer, [], []
        self.headers, self.reply = {"Location": "/elsewhere"}, b""
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.posts.append(post := Post(self.path, self.headers, json.loads(body)))
                if (status := receiver.answer(post)) < 300:
                    receiver.taken.append(post)
                with suppress(ConnectionError):
                    self.send_response_only(status)
                    for name, text in receiver.headers.items():
                        self.send_header(name, text)
                    self.end_headers()
                    self.wfile.write(receiver.reply or self.path.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def alerts(self):
        """All that it has taken, from bsimon's webhook or from Alertmanager's."""
        return [alert for post in self.taken for alert in post.content["alerts"]]


@contextmanager
def alertmanager(folder, webhook_url, port=None):
    """Yields its address. It passes every alert on to the webhook at once."""
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    receiver = {"name": "hook", "webhook_configs": [{"url": webhook_url, "send_resolved": True}]}
    config, port = folder / "alertmanager.yml", port or free_port()
    config.write_text(json.dumps({"route": route, "receivers": [receiver]}))
    command = [
        require("prometheus-alertmanager"),
        f"--config.file={config}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]

    def is_ready():
        assert process.poll() is None, "Alertmanager has ended"
        with suppress(ConnectionError):
            return request(port, "GET", "/-/ready").status == 200

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready, "Alertmanager")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
