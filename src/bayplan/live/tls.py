"""Certificates and ciphers."""

from __future__ import annotations

import re
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from bayplan.api.errors import InputError
from bayplan.live.options import Serving
from bayplan.network.tls import load_key_pair

# Python's ssl no longer speaks the versions before 1.2, so asking for them gets 1.2.
_VERSIONS = {
    **dict.fromkeys(("", "VersionTLS10", "VersionTLS11", "VersionTLS12"), ssl.TLSVersion.TLSv1_2),
    "VersionTLS13": ssl.TLSVersion.TLSv1_3,
}
_TLS13_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
_SUITE = re.compile(r"TLS_(ECDHE_RSA|ECDHE_ECDSA|RSA)_WITH_((?:AES|CHACHA20|3DES|RC4)_\w+)")


def server_context(serving: Serving) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if serving.tls_min_version not in _VERSIONS:
        raise InputError(f"--tls-min-version: {serving.tls_min_version!r} is not VersionTLS12 or VersionTLS13")
    context.minimum_version = _VERSIONS[serving.tls_min_version]
    _limit_ciphers(context, serving.tls_cipher_suites)
    if serving.tls_cert_file or serving.tls_private_key_file:
        load_serving_certificate(context, serving)
    else:
        load_key_pair(context, *_self_signed())
    if serving.client_ca_file:
        try:
            context.load_verify_locations(serving.client_ca_file)
        except OSError as error:
            raise InputError(f"--client-ca-file: cannot read {serving.client_ca_file}: {error.strerror}") from None
        context.verify_mode = ssl.CERT_OPTIONAL
    return context


def load_serving_certificate(context: ssl.SSLContext, serving: Serving) -> None:
    certificate, key = serving.tls_cert_file, serving.tls_private_key_file
    if not (certificate and key):
        raise InputError("--tls-cert-file and --tls-private-key-file must be given together")
    try:
        # A pair caught halfway through its rotation must not spoil the context that is in use.
        for target in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), context):
            target.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"cannot serve with certificate {certificate} and key {key}: {error.strerror}") from None


def _limit_ciphers(context: ssl.SSLContext, suites: Sequence[str]) -> None:
    """As in Go, the suites of TLS 1.3 may be named but are always on."""
    if names := [_openssl_name(suite) for suite in suites if suite not in _TLS13_SUITES]:
        try:
            context.set_ciphers(":".join(names))
        except ssl.SSLError:
            raise InputError("--tls-cipher-suites: this system's OpenSSL has none of these suites") from None
    elif suites:
        context.minimum_version = ssl.TLSVersion.TLSv1_3


def _openssl_name(suite: str) -> str:
    match = _SUITE.fullmatch(suite)
    if match is None:
        raise InputError(f"--tls-cipher-suites: {suite!r} is not a suite like TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
    exchange, cipher = match.groups()
    cipher = cipher.replace("AES_", "AES").replace("_CBC", "").replace("POLY1305_SHA256", "POLY1305")
    return (cipher if exchange == "RSA" else f"{exchange}_{cipher}").replace("_", "-")


def _self_signed() -> tuple[bytes, bytes]:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    name, now = x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private
