"""Small builders of resource.k8s.io objects, as the dicts that a manifest would give."""

from tests.support.objects import obj, pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
ATTRIBUTES = f'device.attributes["{DRIVER}"]'


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", *expressions, **spec):
    expressions = expressions or [f'device.driver == "{DRIVER}"']
    return obj(API, "DeviceClass", name, spec={"selectors": selectors(*expressions), **spec})


def device(name, **attributes):
    """An attribute's type is that of its value, unless it is given in full, as `{"version": "1.2.3"}`."""
    types = {int: "int", bool: "bool", str: "string"}
    typed = {key: each if isinstance(each, dict) else {types[type(each)]: each} for key, each in attributes.items()}
    return {"name": name, "attributes": typed}


def gpus(count, **attributes):
    return [device(f"gpu-{number}", **attributes) for number in range(count)]


def resource_slice(reach, devices, *, name=None, pool=None, generation=1, of=1, driver=DRIVER):
    """`reach` is a node's name, the labels of several nodes, or None for all nodes."""
    if isinstance(reach, str):
        nodes, pool = {"nodeName": reach}, pool or reach
    elif reach:
        expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in reach.items()]
        nodes = {"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
    else:
        nodes = {"allNodes": True}
    pool = {"name": pool or "fabric", "generation": generation, "resourceSliceCount": of}
    spec = {"driver": driver, "pool": pool, "devices": devices, **nodes}
    return obj(API, "ResourceSlice", name or pool["name"], spec=spec)


def wish(count=1, where=None, *, of_class="gpu", **fields):
    """`count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of_class, **amount, **({"selectors": selectors(where)} if where else {}), **fields}


def request(count=1, where=None, *, name="gpu", **fields):
    return {"name": name, "exactly": wish(count, where, **fields)}


def first_available(name="gpu", **wishes):
    return {"name": name, "firstAvailable": [{"name": key, **each} for key, each in wishes.items()]}


def same(attribute, *requests):
    return {"matchAttribute": attribute if "/" in attribute else f"{DRIVER}/{attribute}", "requests": list(requests)}


def claim(name, *requests, **devices):
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return obj(API, "ResourceClaim", name, "default", spec=spec)


def claim_template(name, *requests, **devices):
    return obj(API, "ResourceClaimTemplate", name, "default", spec={"spec": claim(name, *requests, **devices)["spec"]})


def allocated(name, node, *devices, reserved_for=(), **result):
    """A claim that holds these devices of the node's pool. A pod's UID is taken to be its name."""
    results = [{"request": "gpu", "driver": DRIVER, "pool": node, "device": each, **result} for each in devices]
    consumers = [{"resource": "pods", "name": each, "uid": each} for each in reserved_for]
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": only_node(node)}}
    return claim(name, request(len(devices), **result)) | {"status": status | {"reservedFor": consumers}}


def only_node(name):
    return {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]}


def claiming(name, *claims, **fields):
    """A pod with these claims, or else the one that is named like it."""
    return pod(name, resourceClaims=[{"name": each, "resourceClaimName": each} for each in claims or [name]], **fields)


def from_template(template):
    """For a pod's `resourceClaims`."""
    return [{"name": "gpu", "resourceClaimTemplateName": template}]


def devices_of(resource_claim):
    """`REQUEST=DEVICE` for each device of a claim, given as a struct."""
    allocation = resource_claim.status.allocation
    return [f"{each.request}={each.device}" for each in allocation.devices.results] if allocation else None
