"""TLS as a client, from certificates held in memory."""

from __future__ import annotations

import ssl
import tempfile
from functools import lru_cache


@lru_cache(maxsize=8)
def client_context(verify: bool, authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    """Cached by content, because connections are pooled by context and should outlive a reload."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate may be the anchor
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    if certificate:
        load_key_pair(context, certificate, key)
    return context


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:  # ssl reads keys from files only
        file.write(certificate + b"\n" + key)
        file.flush()
        context.load_cert_chain(file.name, password="")
