"""What `bayplan run` is told by flags alone. It imports nothing heavy, so the command line can use it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Serving:
    bind_address: str
    secure_port: int
    permit_port_sharing: bool
    tls_cert_file: str
    tls_private_key_file: str
    tls_min_version: str
    tls_cipher_suites: tuple[str, ...]
    client_ca_file: str
    authentication_kubeconfig: str
    authentication_skip_lookup: bool
    authentication_ttl: float
    authorization_kubeconfig: str
    always_allow_paths: tuple[str, ...]
    authorized_ttl: float
    unauthorized_ttl: float


@dataclass(frozen=True)
class Options:
    master: str
    shadow: bool
    flush_after: float
    serving: Serving
