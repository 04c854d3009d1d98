"""Small builders of Kubernetes objects, as the dicts that a manifest would give."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def obj(api_version, kind, name, namespace=None, labels=None, annotations=None, **body):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **body}


def node(name, cpu="4", memory="16Gi", *, zone=None, labels=None, resources=None, images=None, **spec):
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    room = {"cpu": cpu, "memory": memory, "pods": "110", **(resources or {})}
    status = {"capacity": room, "allocatable": dict(room), **({"images": images} if images else {})}
    return obj("v1", "Node", name, labels=labels, spec=spec, status=status)


def container(cpu=None, memory=None, *, name="main", image="app", requests=None, **fields):
    requests = {key: amount for key, amount in {"cpu": cpu, "memory": memory, **(requests or {})}.items() if amount}
    return {"name": name, "image": image, "resources": {"requests": requests}, **fields}


def pod(
    name, cpu=None, memory=None, *, on=None, labels=None, namespace="default", annotations=None, status=None, **spec
):
    spec = {"containers": [container(cpu, memory)], **({"nodeName": on} if on else {}), **spec}
    return obj("v1", "Pod", name, namespace, labels, annotations, spec=spec, **({"status": status} if status else {}))


def workload(kind, name, replicas=None, cpu=None, memory=None, *, namespace="default", **pod_spec):
    """An apps/v1 workload whose pods are labelled `app: NAME`."""
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container(cpu, memory)], **pod_spec}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return obj("apps/v1", kind, name, namespace, spec=spec | ({} if replicas is None else {"replicas": replicas}))


def deployment(name, replicas=None, cpu=None, memory=None, **fields):
    return workload("Deployment", name, replicas, cpu, memory, **fields)


def priority_class(name, value, **fields):
    return obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, **({"value": value} if value else {})}


def tolerate(key, **fields):
    return {"key": key, "operator": "Exists", **fields}


def term(app, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def spread(app, key=ZONE, max_skew=1, when="DoNotSchedule", **fields):
    return term(app, key, maxSkew=max_skew, whenUnsatisfiable=when, **fields)


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def on_nodes(*expressions):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}}


def configuration(*profiles, **fields):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return {**header, **({"profiles": list(profiles)} if profiles else {}), **fields}
