"""A proxy on loopback between a client and the real API server, which misbehaves as a test tells it to."""

import asyncio
import json
import ssl
import threading
import time
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from tests.support.control_plane import free_port

_HEADERS = ("Accept", "Authorization", "Content-Type")


@dataclass
class Seen:
    method: str
    target: str
    at: float


@dataclass
class Rule:
    method: str
    fragment: str
    fault: object
    times: float
    every: int
    matched: int = 0
    fired: int = 0


def answer(status, **headers):
    """The server never sees the request."""

    async def fault(proxy, request):
        body = {"kind": "Status", "code": status, "message": f"the proxy says {status}"}
        return web.json_response(body, status=status, headers={k.replace("_", "-"): v for k, v in headers.items()})

    return fault


def delay(seconds):
    async def fault(proxy, request):
        await asyncio.sleep(seconds)
        return await proxy.forward(request)

    return fault


class Held:
    """The request waits until the test lets it go."""

    def __init__(self):
        self._arrived, self._released, self._answered = (threading.Event() for _ in range(3))

    def arrived(self):
        assert self._arrived.wait(60), "no request came"

    def release(self):
        """Returns once the server has answered."""
        self._released.set()
        assert self._answered.wait(60), "the server did not answer"

    async def __call__(self, proxy, request):
        self._arrived.set()
        while not self._released.is_set():
            await asyncio.sleep(0.02)
        try:
            return await proxy.forward(request)
        finally:
            self._answered.set()


def rewrite(old, new):
    async def fault(proxy, request):
        return await proxy.forward(request, lambda line: line.replace(old, new))

    return fault


async def reset(proxy, request):
    request.transport.abort()
    return web.Response()


async def lose_reply(proxy, request):
    async with await proxy.ask_server(request) as reply:
        await reply.read()
    return await reset(proxy, request)


def deliver_late(seconds):
    """The client's connection drops at once, and yet the request arrives."""

    async def fault(proxy, request):
        await request.read()
        request.transport.abort()
        await asyncio.sleep(seconds)
        (await proxy.ask_server(request)).close()
        return web.Response()

    return fault


async def expire_watch(proxy, request):
    gone = {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"}
    return web.Response(text=json.dumps({"type": "ERROR", "object": gone}) + "\n")


async def stay_silent(proxy, request):
    """The headers come, and then nothing."""
    await web.StreamResponse().prepare(request)
    await asyncio.Event().wait()


class FaultyProxy:
    """A context manager. `kubeconfig` leads through it, with kube-scheduler's RBAC."""

    def __init__(self, plane):
        self.plane, self.port = plane, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = plane.write_kubeconfig(
            f"proxy-{self.port}", {"token": plane.scheduler_token}, server=self.url
        )
        self.seen, self._rules, self._watches = [], [], set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def on(self, method, fragment, fault, times=float("inf"), every=1):
        """Spoil requests whose path and query hold `fragment`. The earliest rule that is due applies."""
        self._rules.append(Rule(method, fragment, fault, times, every))
        return self._rules[-1]

    def hold(self, method, fragment):
        return self.on(method, fragment, Held(), times=1).fault

    def heal(self):
        self._rules = []

    def cut_watches(self):
        asyncio.run_coroutine_threadsafe(self._cut_watches(), self._loop).result()

    def requests(self, method, fragment=""):
        return [seen for seen in self.seen if seen.method == method and fragment in seen.target]

    async def ask_server(self, request):
        url = f"https://127.0.0.1:{self.plane.port}{request.raw_path}"
        headers = {name: request.headers[name] for name in _HEADERS if name in request.headers}
        return await self._session.request(request.method, url, data=await request.read() or None, headers=headers)

    async def forward(self, request, change=lambda line: line):
        async with await self.ask_server(request) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            async for line in reply.content:
                await response.write(change(line))
            return response

    async def _handle(self, request):
        self.seen.append(Seen(request.method, request.path_qs, time.monotonic()))
        if "watch" in request.query:
            self._watches.add(request.transport)
        try:
            return await self._fault_for(request)(self, request)
        except (aiohttp.ClientError, ConnectionError):
            return await reset(self, request) if request.transport else web.Response()

    def _fault_for(self, request):
        for rule in self._rules:
            if rule.method == request.method and rule.fragment in request.path_qs and rule.fired < rule.times:
                rule.matched += 1
                if rule.matched % rule.every == 0:
                    rule.fired += 1
                    return rule.fault
        return FaultyProxy.forward

    async def _cut_watches(self):
        while self._watches:
            self._watches.pop().abort()

    async def _start(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self.plane.ca_file), limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), read_bufsize=2**22)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.plane.ca_file, self.plane.ca_file.with_suffix(".key"))
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=context).start()

    async def _stop(self):
        await self._runner.cleanup()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await self._session.close()
