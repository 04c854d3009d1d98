"""Which version of a kind the API server offers."""

from __future__ import annotations

from http import HTTPStatus

from bayplan.api import versions
from bayplan.api.meta import Object, Struct, group_of
from bayplan.config.releases import Version, parse_version
from bayplan.live.client import Client, decode, group_path, tolerating


class NotServedError(Exception):
    """This server has no such kind, or has it only in `unreadable_versions`."""

    def __init__(self, unreadable_versions: list[str]) -> None:
        super().__init__()
        self.unreadable_versions = unreadable_versions


class _Version(Struct, frozen=True):
    group_version: str


class _Group(Struct, frozen=True):
    versions: tuple[_Version, ...] = ()


class _Resource(Struct, frozen=True):
    name: str


class _Resources(Struct, frozen=True):
    resources: tuple[_Resource, ...] = ()


class _Release(Struct, frozen=True):
    major: str = ""
    minor: str = ""
    # Set if the server acts as an older release than it is.
    emulation_minor: str = ""


async def served_version(client: Client, kind: type[Object]) -> str:
    """The struct's own version if it is offered, and else the server's favourite of those that can be read."""
    offered = await _offered_versions(client, kind)
    if kind.api_version in offered:
        return kind.api_version
    for api_version in offered:
        if versions.is_readable(kind, api_version):
            return api_version
    raise NotServedError(offered)


async def server_version(client: Client) -> Version | None:
    """None if the server does not tell. Managed clusters add to their minor version, as in `31+`."""
    release = _Release()
    with tolerating(HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        release = decode(await client.request("GET", "/version"), _Release)
    return parse_version(f"{release.major}.{release.emulation_minor or release.minor}")


async def is_older_than(client: Client, major: int, minor: int) -> bool:
    version = await server_version(client)
    return version is not None and version < (major, minor)


async def is_served(client: Client, kind: type[Object]) -> bool:
    """Whether the server has this kind in a version that can be read."""
    offered = []
    with tolerating(HTTPStatus.FORBIDDEN):
        offered = await _offered_versions(client, kind)
    return any(versions.is_readable(kind, api_version) for api_version in offered)


async def _offered_versions(client: Client, kind: type[Object]) -> list[str]:
    if not (name := group_of(kind.api_version)):
        return [kind.api_version]
    offered, group = [], _Group()
    with tolerating(HTTPStatus.NOT_FOUND):
        group = decode(await client.request("GET", f"/apis/{name}"), _Group)
    for version in group.versions:
        with tolerating(HTTPStatus.NOT_FOUND):
            served = decode(await client.request("GET", group_path(version.group_version)), _Resources)
            if any(resource.name == kind.plural for resource in served.resources):
                offered.append(version.group_version)
    return offered
