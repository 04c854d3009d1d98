import asyncio

import pytest

from bayplan.api import kinds
from bayplan.api.meta import Condition
from bayplan.api.pod import Pod
from bayplan.api.storage import PersistentVolumeClaim
from bayplan.engine.actions import Patch
from bayplan.live.client import ApiError
from bayplan.live.statuses import StatusWriter
from bayplan.live.writes import Writer
from tests.support.faulty_proxy import lose_reply
from tests.support.live import client_of, condition, open_lane, running, until
from tests.support.objects import obj, pod


@pytest.fixture
def claim(plane):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return plane.create(obj("v1", "PersistentVolumeClaim", "data", "default", spec=spec))


def select_node(proxy, claim, name):
    changes = {"resourceVersion": claim["metadata"]["resourceVersion"], "annotations": {"node": name}}

    async def write():
        async with client_of(proxy.kubeconfig) as client:
            writer = Writer(client, open_lane(), statuses=None, events=None, extenders=None)
            return await writer.perform(Patch(kinds.from_dict(PersistentVolumeClaim, claim), {"metadata": changes}))

    return asyncio.run(write())


def test_a_patch_that_conflicts_only_with_its_own_lost_try_has_succeeded(proxy, claim):
    proxy.on("PATCH", "/data", lose_reply, times=1)
    assert select_node(proxy, claim, "a").metadata.annotations == {"node": "a"}


def test_a_patch_that_conflicts_with_another_writer_has_failed(plane, proxy, claim):
    plane.patch(claim, metadata={"annotations": {"node": "b"}})
    with pytest.raises(ApiError) as refusal:
        select_node(proxy, claim, "a")
    assert refusal.value.status == 409


def test_only_changes_are_written_even_while_the_watch_lags(plane, proxy):
    created = plane.create(pod("web"))
    web = kinds.from_dict(Pod, created)

    async def story():
        async with client_of(proxy.kubeconfig) as client:
            statuses = StatusWriter(client, open_lane(), watched={web.key: web})
            async with running(statuses.run()):
                for nominated_node in ("a", "a", ""):
                    statuses.report(web, nominated_node, Condition("PodScheduled", "False", "Unschedulable", "full"))
                    await until(lambda: statuses.is_idle, "end of the report")

    asyncio.run(story())
    assert "nominatedNodeName" not in plane.get(created)["status"]
    assert condition(plane, created)["message"] == "full"
    assert [seen.method for seen in proxy.seen] == ["PATCH", "PATCH"]
