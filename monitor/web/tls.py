"""HTTPS, with a certificate that a reload can replace."""

import ssl
from collections.abc import Callable

from bsimon.monitor.config.service import Config
from bsimon.monitor.config.tls import ServerTls


class Certificates:
    def __init__(self, tls: ServerTls) -> None:
        self.context = self._current = tls.context()
        # This is called for every handshake, whether or not the client names a host.
        self.context.sni_callback = self._choose

    def renew(self, config: Config) -> Callable[[], None]:
        renewed = config.tls.context() if config.tls else self._current

        def commit() -> None:
            self._current = renewed

        return commit

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, host: str | None, _: object) -> None:
        connection.context = self._current
