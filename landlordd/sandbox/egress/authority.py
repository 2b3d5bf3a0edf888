"""The certificate authority with which the proxy ends TLS for the hosts that have a credential.

Its key is made when it is first needed, and never leaves this process's memory. No container outlives the daemon, so
nothing has to trust it after a restart.
"""

import datetime
import functools
import secrets
import ssl
import tempfile
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from landlordd.spec.network import is_address

_CLOCK_SKEW = datetime.timedelta(days=1)
"""A cluster's node may be behind the daemon."""
_AUTHORITY_LIFE = datetime.timedelta(days=3650)
_HOST_LIFE = datetime.timedelta(days=7)
_PEM = serialization.Encoding.PEM


class Authority:
    """An authority signs a certificate for each host. They have all the extensions that strict clients ask for."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(f"Landlord proxy authority {secrets.token_hex(4)}")
        certificate = (
            self._begin(self._name, self._key, _AUTHORITY_LIFE, is_authority=True)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.certificate = certificate.public_bytes(_PEM).decode()
        self._contexts = functools.lru_cache(maxsize=256)(lambda host, day: self._new_context(host))

    def context_for(self, host: str) -> ssl.SSLContext:
        """Return a server's context for a canonical host. Each day has a new one, so none expires. This blocks."""
        return self._contexts(host, datetime.date.today())

    def _new_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.IPAddress(ip_address(host)) if is_address(host) else x509.DNSName(host)
        certificate = (
            self._begin(_named("Landlord proxy"), key, _HOST_LIFE, is_authority=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.options |= ssl.OP_NO_RENEGOTIATION
        # Python loads a key only from a file, so it is written there under a password that is then forgotten.
        password = secrets.token_hex(32).encode()
        locked = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile() as file:
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, locked))
            file.write(certificate.public_bytes(_PEM))
            file.flush()
            context.load_cert_chain(file.name, password=password)
        return context

    def _begin(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: datetime.timedelta, *, is_authority: bool
    ) -> x509.CertificateBuilder:
        now = datetime.datetime.now(datetime.UTC)
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_authority,
            crl_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + life)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
