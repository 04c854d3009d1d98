"""The kinds that need no policy, described just as a policy would."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import msgspec

from bayplan.api.custom_workloads import CustomResource, KindDescription, PodSetDescription
from bayplan.api.meta import group_of

_REPLICA_TYPE = "training.kubeflow.org/replica-type"
_LWS = "leaderworkerset.sigs.k8s.io"


def _training_job(kind: str, specs: str, version: str = "v1") -> KindDescription:
    replicas = PodSetDescription(
        each=f"spec.{specs}",
        template="template",
        replicas="replicas",
        labels={"training.kubeflow.org/job-name": "{name}", _REPLICA_TYPE: "{set}"},
    )
    return KindDescription(
        f"kubeflow.org/{version}",
        kind,
        (replicas,),
        suspend="spec.runPolicy.suspend",
        finished="status.completionTime",
        coupled=True,
    )


def _ray(cluster: str) -> tuple[PodSetDescription, ...]:
    head = PodSetDescription(
        name="head", template=f"{cluster}.headGroupSpec.template", labels={"ray.io/node-type": "head"}
    )
    workers = PodSetDescription(
        each=f"{cluster}.workerGroupSpecs",
        name_from="groupName",
        template="template",
        replicas="replicas",
        min_replicas="minReplicas",
        max_replicas="maxReplicas",
        times="numOfHosts",
        suspend="suspend",
        labels={"ray.io/node-type": "worker", "ray.io/group": "{set}"},
    )
    return head, workers


_JOB_SET = KindDescription(
    "jobset.x-k8s.io/v1alpha2",
    "JobSet",
    (
        PodSetDescription(
            each="spec.replicatedJobs",
            name_from="name",
            through="Job",
            template="template.spec",
            replicas="replicas",
            labels={"jobset.sigs.k8s.io/jobset-name": "{name}", "jobset.sigs.k8s.io/replicatedjob-name": "{set}"},
            unmodelled=("dependsOn", 'template.metadata.annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"]'),
        ),
    ),
    suspend="spec.suspend",
    finished="status.terminalState",
    coupled=True,
    unmodelled=('metadata.annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"]',),
)

_lws_set = partial(PodSetDescription, through="StatefulSet", replicas="spec.replicas")
_WORKER_TEMPLATE = "spec.leaderWorkerTemplate.workerTemplate"
_LEADER_WORKER_SET = KindDescription(
    "leaderworkerset.x-k8s.io/v1",
    "LeaderWorkerSet",
    (
        _lws_set(
            name="leader",
            template=("spec.leaderWorkerTemplate.leaderTemplate", _WORKER_TEMPLATE),
            labels={f"{_LWS}/name": "{name}", f"{_LWS}/worker-index": "0"},
        ),
        _lws_set(
            name="worker",
            template=_WORKER_TEMPLATE,
            group_size="spec.leaderWorkerTemplate.size",
            labels={f"{_LWS}/name": "{name}"},
        ),
    ),
    coupled=True,
    unmodelled=tuple(f'metadata.annotations["{_LWS}/{scope}exclusive-topology"]' for scope in ("", "subgroup-")),
)

_ray_kind = partial(KindDescription, "ray.io/v1")
BUILT_IN = (
    _JOB_SET,
    _LEADER_WORKER_SET,
    _training_job("PyTorchJob", "pytorchReplicaSpecs"),
    _training_job("TFJob", "tfReplicaSpecs"),
    _training_job("XGBoostJob", "xgbReplicaSpecs"),
    _training_job("PaddleJob", "paddleReplicaSpecs"),
    _training_job("JAXJob", "jaxReplicaSpecs"),
    _training_job("MXJob", "mxReplicaSpecs"),
    _training_job("MPIJob", "mpiReplicaSpecs", "v2beta1"),
    _ray_kind("RayCluster", _ray("spec"), suspend="spec.suspend"),
    _ray_kind(
        "RayJob",
        _ray("spec.rayClusterSpec"),
        suspend="spec.suspend",
        finished="status.endTime",
        coupled=True,
        delegates_to="RayCluster",
    ),
    _ray_kind("RayService", _ray("spec.rayClusterConfig"), delegates_to="RayCluster"),
)


def described_kinds(given: Iterable[KindDescription] = ()) -> list[type[CustomResource]]:
    """A class for each kind. A description that is given takes the place of the built-in one."""
    by_name = {_identity(description): _class_of(description) for description in given}
    return list((_BUILT_IN_CLASSES | by_name).values())


def _identity(description: KindDescription) -> tuple[str, str]:
    return group_of(description.api_version), description.kind


def _class_of(description: KindDescription) -> type[CustomResource]:
    names = {"api_version": description.api_version, "kind": description.kind, "description": description}
    names["plural"] = description.plural or f"{description.kind.lower()}s"
    kind = msgspec.defstruct(description.kind, (), bases=(CustomResource,), namespace=names, frozen=True)
    assert issubclass(kind, CustomResource)
    return kind


_BUILT_IN_CLASSES = {_identity(description): _class_of(description) for description in BUILT_IN}
