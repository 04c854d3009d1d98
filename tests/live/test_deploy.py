from pathlib import Path

import pytest
import yaml

from tests.support.control_plane import free_port, wait_for
from tests.support.live import bound, events
from tests.support.objects import node, obj, pod, priority_class
from tests.support.scheduler_process import BAYPLAN, outside_any_cluster

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def applied(plane):
    plane.kubectl("apply", "--kustomize", DEPLOY, "--warnings-as-errors")  # a pod security violation is a warning
    return {each["kind"]: each for each in yaml.safe_load_all(plane.kubectl("kustomize", DEPLOY))}


def test_the_deployed_scheduler_binds_and_preempts_with_its_own_service_account(plane, applied, tmp_path):
    token = plane.kubectl("create", "token", "bayplan", "--namespace=bayplan").strip()
    # What a pod would find mounted is passed as files.
    configuration = yaml.safe_load(applied["ConfigMap"]["data"]["config.yaml"])
    configuration["clientConnection"] = {"kubeconfig": str(plane.write_kubeconfig("account", {"token": token}))}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(configuration))
    [container] = applied["Deployment"]["spec"]["template"]["spec"]["containers"]
    arguments = [word.replace("/etc/bayplan", str(tmp_path)) for word in container["args"]]
    loopback = ("--bind-address=127.0.0.1", f"--secure-port={free_port()}")
    plane.create(priority_class("high", 100))
    plane.create(node("a", "4"))
    process = plane.spawn("deployed", [BAYPLAN, *arguments, *loopback], env=outside_any_cluster())
    log = plane.folder / "deployed.log"
    wait_for(lambda: process.poll() is not None or "Acquired the lease" in log.read_text(), "lease")
    assert process.poll() is None, log.read_text()

    low = plane.create(pod("low", "4", schedulerName="bayplan", terminationGracePeriodSeconds=0))
    assert bound(plane, low) == "a"
    high = plane.create(pod("high", "4", schedulerName="bayplan", priorityClassName="high"))
    assert bound(plane, high) == "a"
    assert events(plane, high, "Scheduled")[0]["reportingController"] == "bayplan"
    lease = obj("coordination.k8s.io/v1", "Lease", "bayplan", "bayplan")
    wait_for(lambda: (spec := plane.get(lease)["spec"])["renewTime"] != spec["acquireTime"], "renewal")
    assert not [line for line in log.read_text().splitlines() if not line.startswith("I")]
