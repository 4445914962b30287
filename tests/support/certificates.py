"""A certificate authority of our own, and servers on loopback that use it."""

import secrets
import ssl
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Signer:
    def __init__(self, folder):
        self.file = folder / "signer.pem"
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _new_name()
        signing = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        self.file.write_bytes(self._sign(self._name, self._key, x509.BasicConstraints(True, None), signing))

    def serving(self, address="127.0.0.1"):
        key, file = ec.generate_private_key(ec.SECP256R1()), self.file.with_name("server.pem")
        signed = self._sign(_new_name(), key, x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]))
        file.write_bytes(signed + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(file)
        return context

    def _sign(self, name, key, *extensions):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        # Python 3.13 insists on both.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)


def _new_name():
    return x509.Name.from_rfc4514_string(f"CN={secrets.token_hex(4)}")


class LoopbackServer(ThreadingHTTPServer):
    """`tls` may be replaced while it runs."""

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls = tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address
