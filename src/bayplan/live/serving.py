"""The HTTPS port: probes for anybody, metrics and the configuration for those whom the cluster allows."""

from __future__ import annotations

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from aiohttp.http import HttpProcessingError

from bayplan.api.errors import InputError
from bayplan.live import logs, tls
from bayplan.live.client import ApiError
from bayplan.live.delegation import Delegate
from bayplan.live.options import Serving

# A check returns what is wrong, or "". Anybody may read the answer.
Checks = Mapping[str, Callable[[], str]]

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_CERTIFICATE_POLL_SECONDS = 60


@dataclass(frozen=True)
class Pages:
    probes: Mapping[str, Checks]
    metrics: Callable[[], bytes]
    configuration: object


@asynccontextmanager
async def serve(serving: Serving, delegate: Delegate, pages: Pages) -> AsyncIterator[None]:
    context = tls.server_context(serving)
    # aiohttp quotes a malformed request in its log, and with it perhaps a token.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
    )
    server = web.Server(_Handler(delegate, pages), access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    upkeep = [asyncio.create_task(delegate.trust_cluster_authority(context))]
    if serving.tls_cert_file:
        upkeep.append(asyncio.create_task(_follow_certificate(context, serving)))
    try:
        await _listen(runner, serving, context)
        yield
    finally:
        for task in upkeep:
            task.cancel()
        await runner.cleanup()


async def _listen(runner: web.ServerRunner, serving: Serving, context: ssl.SSLContext) -> None:
    address, port = serving.bind_address, serving.secure_port
    host = None if address in ("0.0.0.0", "::") else address  # either means both families, as in Go
    try:
        await web.TCPSite(runner, host, port, ssl_context=context, reuse_port=serving.permit_port_sharing).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"cannot listen on {address} port {port}: {cause}; see --bind-address and --secure-port"
        ) from None
    logs.info("Serving HTTPS", address=address, port=port)


async def _follow_certificate(context: ssl.SSLContext, serving: Serving) -> None:
    while True:
        await asyncio.sleep(_CERTIFICATE_POLL_SECONDS)
        try:
            tls.load_serving_certificate(context, serving)
        except InputError as error:
            logs.error("Keeping the old serving certificate", err=error)


class _Handler:
    def __init__(self, delegate: Delegate, pages: Pages) -> None:
        self._delegate, self._pages = delegate, pages

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            refusal = await self._refusal(request)
        except ApiError as error:
            logs.lasting_error("delegation", "Could not ask the API server about a caller", err=error)
            # A probe that carries a token must still be able to learn that the API server is away.
            is_open = self._delegate.is_open(request.path)
            refusal = None if is_open else _status(HTTPStatus.SERVICE_UNAVAILABLE, "cannot check who may see this")
        return self._page(request) if refusal is None else refusal

    async def _refusal(self, request: web.BaseRequest) -> web.Response | None:
        certificate = request.get_extra_info("peercert")
        user = await self._delegate.identify(certificate, request.headers.get("Authorization", ""))
        if user is None:
            return _status(HTTPStatus.UNAUTHORIZED, "Unauthorized")
        verb = request.method.lower()
        if await self._delegate.allows(user, verb, request.path):
            return None
        return _status(HTTPStatus.FORBIDDEN, f'forbidden: User "{user.username}" cannot {verb} path "{request.path}"')

    def _page(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=self._pages.metrics(), headers={"Content-Type": _METRICS_TYPE})
        if request.path == "/configz":
            return web.json_response({"componentconfig": self._pages.configuration})
        probe, _, only = request.path[1:].partition("/")
        checks = self._pages.probes.get(probe, {})
        if not checks or (only and only not in checks):
            return _status(HTTPStatus.NOT_FOUND, "no such page")
        names = [only] if only else [name for name in checks if name not in request.query.getall("exclude", ())]
        return _probe(probe, {name: checks[name]() for name in names}, "verbose" in request.query)


def _probe(probe: str, faults: Mapping[str, str], verbose: bool) -> web.Response:
    lines = "".join(f"[-]{name} failed: {fault}\n" if fault else f"[+]{name} ok\n" for name, fault in faults.items())
    if any(faults.values()):
        return web.Response(status=HTTPStatus.INTERNAL_SERVER_ERROR, text=f"{lines}{probe} check failed\n")
    return web.Response(text=f"{lines}{probe} check passed\n" if verbose else "ok")


def _status(code: HTTPStatus, message: str) -> web.Response:
    reason = code.phrase.replace(" ", "")
    body = {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "message": message,
        "reason": reason,
        "code": code,
    }
    return web.json_response(body, status=code, headers={"X-Content-Type-Options": "nosniff"})
