"""The socket and its certificate."""

from __future__ import annotations

import errno
import socket
import ssl

from msgspec import Struct

from rowlift.model.errors import PipelineError, Place, RunError

_BIND_FIXES = {
    errno.EADDRINUSE: "stop the program that has that port, or choose another with --port",
    errno.EACCES: "choose a port above 1023 with --port",
}


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # `localhost` may have both kinds of address, and IPv4 is the one that every client tries.
        family, _, _, _, address = min(found, key=lambda it: it[0] != socket.AF_INET)
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except (OSError, ValueError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        fix = _BIND_FIXES.get(getattr(error, "errno", 0), "give --host an address of this machine")
        raise RunError(f"cannot listen on {host}, port {port}: {cause}", fix) from None


class Tls(Struct, frozen=True):
    certificate: str
    key: str | None = None
    """The private key's file, or None if the key is in the certificate's file."""

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key, self._refuse_to_ask)
        except ssl.SSLError as error:
            mismatch = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            cause = "the key is another certificate's" if mismatch else "cannot read a PEM pair"
            raise self._error(cause) from None
        except OSError as error:
            raise self._error(error.strerror or str(error)) from None
        return context

    def names(self) -> list[str]:
        """The host names that the certificate is for."""
        from cryptography import x509

        with open(self.certificate, "rb") as file:
            extensions = x509.load_pem_x509_certificates(file.read())[0].extensions
        return [
            name
            for it in extensions
            if isinstance(it.value, x509.SubjectAlternativeName)
            for name in it.value.get_values_for_type(x509.DNSName)
        ]

    def _refuse_to_ask(self) -> str:
        raise self._error("the key has a passphrase")

    def _error(self, cause: str) -> PipelineError:
        return PipelineError(
            f"cannot use the certificate and its key: {cause}",
            "give --tls-cert the chain and --tls-key its unencrypted key, both as PEM",
            Place(self.certificate),
        )
