"""PodGroups, their members, and a harness that schedules them."""

from pathlib import Path

import yaml

from bayplan.api.kinds import from_dict
from bayplan.plugins.coscheduling import GROUP_LABEL, PodGroup
from tests.support.harness import Harness
from tests.support.objects import configuration, obj, pod

EXAMPLES = Path(__file__).parents[2] / "examples" / "gangs"
USUAL_PROFILE = yaml.safe_load((EXAMPLES / "config.yaml").read_text())["profiles"][0]


def pod_group(name, min_member, **spec):
    return obj(PodGroup.api_version, "PodGroup", name, "default", spec={"minMember": min_member, **spec})


def member(group, name, cpu="4", *, labels=None, **fields):
    return pod(name, cpu, labels={GROUP_LABEL: group, **(labels or {})}, **fields)


def members(group, count, cpu="4", **fields):
    return [member(group, f"{group}-{number}", cpu, **fields) for number in range(count)]


def gang(name, size, cpu="4", **fields):
    """A PodGroup that needs all of its members."""
    return [pod_group(name, size), *members(name, size, cpu, **fields)]


class GangHarness(Harness):
    def __init__(self, *documents, config=None, **options):
        super().__init__(*documents, config=config or configuration(USUAL_PROFILE), **options)

    def add(self, *documents):
        for document in documents:
            if document["kind"] == "PodGroup":
                self.put(from_dict(PodGroup, document))
            else:
                super().add(document)
        return self

    def members_bound(self, group):
        return sum(bool(each.spec.node_name) for each in self.pods() if each.metadata.labels.get(GROUP_LABEL) == group)

    def holding_room(self):
        """The pods that are not bound, yet keep others off a node."""
        cluster = self.engine.cluster
        return {key for key in (*cluster.placed, *cluster.nominated) if not self.node_of(key)}

    def is_at_rest(self):
        return self.engine.next_deadline() is None and not self.engine.can_step
