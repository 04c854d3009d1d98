import asyncio
import base64
import json
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.config import incluster_config

from bayplan.api.errors import InputError
from bayplan.live.client import ApiError, Client
from bayplan.live.credentials import Credentials, Source
from tests.support.live import client_of

REVIEW = ("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"})


async def ask_name(client):
    return json.loads(await client.request(*REVIEW))["status"]["userInfo"]["username"]


def who_is(kubeconfig="", **source):
    async def ask():
        async with Client(Credentials(Source(str(kubeconfig), **source))) as client:
            return await ask_name(client)

    return asyncio.run(ask())


def exec_plugin(program):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", program]}
    }


def printing(file):
    """A plugin that prints the file, and counts its runs beside it."""
    return exec_plugin(f"print(open({str(file)!r}).read()); open({str(file)!r} + '.runs', 'a').write('.')")


def exec_credential(**status):
    return json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})


def test_a_client_certificate_inside_the_kubeconfig(control_plane):
    certificate, key = (base64.b64encode(file.read_bytes()).decode() for file in control_plane.authority.issue("ana"))
    user = {"client-certificate-data": certificate, "client-key-data": key}
    assert who_is(control_plane.write_kubeconfig("ana", user)) == "ana"


def test_a_client_certificate_from_a_plugin(control_plane, tmp_path):
    certificate, key = (file.read_text() for file in control_plane.authority.issue("bo"))
    (tmp_path / "credential").write_text(exec_credential(clientCertificateData=certificate, clientKeyData=key))
    assert who_is(control_plane.write_kubeconfig("bo", printing(tmp_path / "credential"))) == "bo"


def test_impersonation_is_not_dropped(control_plane):
    assert who_is(control_plane.write_kubeconfig("as", {"token": control_plane.token, "as": "cy"})) == "cy"


def test_a_rotated_token_file_is_read_again_after_a_401(control_plane, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired\n")

    async def story():
        async with client_of(control_plane.write_kubeconfig("file", {"tokenFile": str(token)})) as client:
            with pytest.raises(ApiError, match="Unauthorized"):
                await ask_name(client)
            token.write_text(f"{control_plane.token}\n")
            await asyncio.sleep(1.1)
            assert await ask_name(client) == "admin"

    asyncio.run(story())


def test_a_plugin_with_a_short_lived_token_is_not_run_for_every_request(control_plane, tmp_path):
    soon = (datetime.now(UTC) + timedelta(minutes=2)).strftime("%Y-%m-%dT%H:%M:%SZ")
    (tmp_path / "credential").write_text(exec_credential(token=control_plane.token, expirationTimestamp=soon))

    async def story():
        async with client_of(control_plane.write_kubeconfig("exec", printing(tmp_path / "credential"))) as client:
            assert [await ask_name(client) for _ in range(5)] == ["admin"] * 5

    asyncio.run(story())
    assert (tmp_path / "credential.runs").read_text() == "."


def test_a_plugin_is_run_again_before_its_token_expires(control_plane, tmp_path):
    soon = (datetime.now(UTC) + timedelta(seconds=5)).strftime("%Y-%m-%dT%H:%M:%SZ")
    (tmp_path / "credential").write_text(exec_credential(token=control_plane.token, expirationTimestamp=soon))

    async def story():
        async with client_of(control_plane.write_kubeconfig("exec", printing(tmp_path / "credential"))) as client:
            (tmp_path / "credential").write_text(exec_credential(token=control_plane.scheduler_token))
            async with asyncio.timeout(60):
                while await ask_name(client) == "admin":
                    await asyncio.sleep(0.1)
            assert await ask_name(client) == "system:kube-scheduler"

    asyncio.run(story())


def test_a_failing_plugin_is_told_at_the_start(control_plane):
    kubeconfig = control_plane.write_kubeconfig("broken", exec_plugin("import sys; sys.exit('please log in')"))
    with pytest.raises(InputError, match=r"credential plugin failed.*please log in"):
        Source(str(kubeconfig)).load()


def test_the_service_account_of_a_pod(control_plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(control_plane.scheduler_token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.ca_file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    assert who_is() == "system:kube-scheduler"


def test_master_replaces_the_server(control_plane):
    kubeconfig = control_plane.write_kubeconfig("old", {"token": control_plane.token}, server="https://old.invalid")
    assert who_is(kubeconfig, master=f"127.0.0.1:{control_plane.port}") == "admin"


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_the_servers_certificate_is_verified(control_plane, fault):
    cluster = {
        "authority": {"certificate-authority": str(control_plane.authority.certificate_file)},
        "name": {"tls-server-name": "other.invalid"},
    }[fault]
    with pytest.raises(ApiError, match="certificate is not trusted"):
        who_is(control_plane.write_kubeconfig("untrusted", {"token": control_plane.token}, **cluster))


def test_requests_go_through_the_proxy_url(control_plane):
    tunnels = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append(await reader.readuntil(b"\r\n\r\n"))
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, server_writer), copy(server_reader, writer))

    async def story():
        async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as server:
            cluster = {"proxy-url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
            kubeconfig = control_plane.write_kubeconfig("tunnel", {"token": control_plane.token}, **cluster)
            async with client_of(kubeconfig) as client:
                assert await ask_name(client) == "admin"

    asyncio.run(story())
    assert tunnels[0].startswith(f"CONNECT 127.0.0.1:{control_plane.port} ".encode())


@pytest.mark.parametrize(
    ("server", "proxied"),
    [("192.0.2.1:443", False), ("198.51.100.1", True), ("api.inside.invalid", False), ("127.0.0.1:6443", False)],
)
def test_no_proxy_takes_names_and_address_ranges(monkeypatch, server, proxied):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ".inside.invalid, 192.0.2.0/24")
    assert Source(master=server).load().proxy == ("http://proxy.invalid:3128" if proxied else None)


def test_of_several_kubeconfigs_the_first_chooses_the_context(control_plane, tmp_path):
    other = tmp_path / "other"
    other.write_text(control_plane.scheduler_kubeconfig.read_text().replace('"local"', '"other"'))
    both = f"{control_plane.kubeconfig}{os.pathsep}{other}"
    assert (who_is(both), who_is(both, context="other")) == ("admin", "system:kube-scheduler")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("- a list", "not laid out as a kubeconfig"),
        ("users: [{name: a, user: {token: s3cret}", "line 1"),
        ("current-context: a", "name a"),
        (
            "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],"
            " users: [{name: a, token: s3cret}]}",
            "Expected key user",
        ),
    ],
)
def test_a_broken_kubeconfig_is_named_and_its_token_is_not(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=cause) as refusal:
        Source(str(tmp_path / "config")).load()
    assert str(tmp_path / "config") in str(refusal.value)
    assert "s3cret" not in str(refusal.value)
