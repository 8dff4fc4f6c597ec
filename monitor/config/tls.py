"""The TLS settings of the daemon's server, and of its connections to brokers and receivers."""

import ssl
from abc import abstractmethod
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from bsimon.monitor.config.base import Section
from bsimon.monitor.config.values import ExistingFile


def trusting(ca: Path | None) -> ssl.SSLContext:
    """For a client that trusts these authorities, or else the system's."""
    context = ssl.create_default_context(cafile=ca)
    if ca:
        # From Python 3.13 on, an authority without a key usage is refused by default. Plain `openssl req
        # -x509` makes such ones, as in Mosquitto's manual, and whoever names one means to trust it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class _Tls(Section):
    cert: ExistingFile | None
    key: ExistingFile | None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.key and not self.cert:
            raise ValueError("has a key but no cert")
        try:
            self.context()
        except ssl.SSLError:
            raise ValueError("the files must be PEM, and a key unencrypted and that of the cert") from None
        return self

    def context(self) -> ssl.SSLContext:
        context = self._new_context()
        if self.cert:
            context.load_cert_chain(self.cert, self.key, password="")  # Without one, OpenSSL would prompt.
        return context

    @abstractmethod
    def _new_context(self) -> ssl.SSLContext: ...


class ClientTls(_Tls):
    """The server's certificate and name are always checked."""

    ca: ExistingFile | None = Field(
        None, description="The authorities to trust, as PEM. Default: the system's."
    )
    cert: ExistingFile | None = Field(None, description="A client certificate, as PEM.")
    key: ExistingFile | None = Field(None, description="Its unencrypted key, unless `cert` holds that too.")

    def _new_context(self) -> ssl.SSLContext:
        return trusting(self.ca)


class ServerTls(_Tls):
    """The certificate for HTTPS. A reload reads both files anew."""

    cert: ExistingFile = Field(description="In PEM, followed by any intermediate certificates.")
    key: ExistingFile = Field(description="Its private key, in PEM and without a password.")

    def _new_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
