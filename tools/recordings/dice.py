"""The source of every random choice in one case, and the families of cases."""

import random

_CORE = {"resources", "taints", "nodeaffinity", "ports", "spread", "podaffinity", "images"}
# Each family, and the features that its cases use.
FAMILIES = {name: {name} for name in sorted(_CORE)} | {
    "spread": {"spread", "taints", "nodeaffinity"},
    "mixed": _CORE,
    "profiles": _CORE | {"profiles"},
    "preemption": {"preemption"},
    "preemption-mixed": {"preemption", "taints", "ports", "spread", "podaffinity"},
    "victims": {"preemption", "victims"},
    "storage": {"storage"},
    "storage-scoring": {"storage", "storage-scoring"},
    "devices": {"devices"},
}
APPS = ["web", "api", "db", "cache"]
ZONES = ["a", "b", "c"]
NAMESPACES = ["default", "shop", "batch"]


class Dice(random.Random):
    def __init__(self, family, seed):
        super().__init__(f"{family}/{seed}")
        self.features = FAMILIES[family]
        self.node_names = [f"node-{number}" for number in range(self.randint(3, 9))]

    def chance(self, probability):
        return self.random() < probability

    def uses(self, feature, probability=1):
        return feature in self.features and self.chance(probability)

    def maybe(self, probability=0.5, **fields):
        """Each of the fields, or not."""
        return {name: value for name, value in fields.items() if self.chance(probability)}

    def some(self, items, most=2):
        return self.sample(list(items), self.randint(1, min(most, len(items))))

    def few(self, most=2):
        """To loop over between one and `most` times."""
        return self.some(range(most), most)

    def weighted(self, *options):
        """One of the (weight, option) pairs' options."""
        weights, values = zip(*options, strict=True)
        return self.choices(values, weights)[0]
