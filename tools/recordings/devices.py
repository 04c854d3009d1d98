"""Random devices, and claims on them."""

from tests.support.devices import API, ATTRIBUTES, DRIVER, device, device_class, selectors
from tests.support.objects import obj

_EXPRESSIONS = [
    f'{ATTRIBUTES}.model == "h100"',
    f'{ATTRIBUTES}.model in ["a100", "l4"]',
    f'cel.bind(a, {ATTRIBUTES}, a.numa == 0 || a.model.startsWith("h"))',
    f'{ATTRIBUTES}.driverVersion.isGreaterThan(semver("1.9.5"))',
    f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0',
]


def fixtures(dice):
    slices = {name: _slice(dice, name) for name in dice.some(dice.node_names, 9) + dice.node_names[:2]}
    return [device_class(), *slices.values()]


def claim(dice, name):
    requests = [{"name": f"r{number}", **_request(dice)} for number in range(dice.choice([1, 1, 2]))]
    devices = {"requests": requests, **dice.maybe(0.3, constraints=[{"matchAttribute": f"{DRIVER}/numa"}])}
    return obj(API, "ResourceClaim", name, "default", spec={"devices": devices})


def _slice(dice, node):
    devices = [_device(dice, f"gpu-{number}") for number in range(dice.randint(1, 5))]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return obj(API, "ResourceSlice", node, spec={"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices})


def _device(dice, name):
    model, numa = dice.choice(["a100", "h100", "l4"]), dice.randint(0, 1)
    found = device(name, model=model, numa=numa, driverVersion={"version": dice.choice(["1.9.0", "1.10.2"])})
    return found | {"capacity": {"memory": {"value": dice.choice(["24Gi", "40Gi", "80Gi"])}}}


def _request(dice):
    if dice.chance(0.75):
        return {"exactly": _wish(dice)}
    # kube-scheduler mishandles `All` in any alternative but the first.
    first, second = _wish(dice), _wish(dice, may_take_all=False)
    return {"firstAvailable": [{"name": "first", **first}, {"name": "second", **second}]}


def _wish(dice, may_take_all=True):
    amount = dice.weighted((4, {}), (3, {"count": dice.randint(2, 3)}), (int(may_take_all), {"allocationMode": "All"}))
    return {"deviceClassName": "gpu", **amount, **dice.maybe(0.7, selectors=selectors(dice.choice(_EXPRESSIONS)))}
