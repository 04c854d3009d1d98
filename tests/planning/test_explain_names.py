"""Which pods a name given to `explain` means, when admission has refused a namesake."""

import pytest

import bayplan
from tests.support.objects import node

REFUSED = {"priorityClassName": "missing"}
CONTAINERS = {"containers": [{"name": "main", "image": "app"}]}


def bare(namespace, name, **spec):
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": CONTAINERS | spec}


def workload(kind, namespace, name, **spec):
    labels = {"app": name, "kind": kind}
    template = {"metadata": {"labels": labels}, "spec": CONTAINERS | spec}
    own = {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": own}


@pytest.mark.parametrize(
    ("name", "meant", "namesake"),
    [
        ("prod/web", bare("prod", "web"), bare("default", "web", **REFUSED)),
        ("prod/web", bare("prod", "web"), workload("Deployment", "prod", "web", **REFUSED)),
        ("pod/web", bare("default", "web"), bare("staging", "web", **REFUSED)),
        ("deploy/web", workload("Deployment", "default", "web"), bare("default", "web", **REFUSED)),
        ("sts/web", workload("StatefulSet", "default", "web"), workload("Deployment", "default", "web", **REFUSED)),
        ("deploy/prod/web", workload("Deployment", "prod", "web"), workload("Deployment", "test", "web", **REFUSED)),
    ],
)
def test_a_refused_namesake_is_not_taken_for_what_was_asked(name, meant, namesake):
    result = bayplan.load(node("a"), meant, namesake).explain(name)

    assert [each.best for each in result.pods] == [["a"]]


@pytest.mark.parametrize(
    ("name", "refused"),
    [
        *((name, bare("default", "web", **REFUSED)) for name in ("web", "default/web", "pod/web", "po/default/web")),
        ("pod/web", bare("shop", "web", **REFUSED)),
        *(
            (name, workload("Deployment", "shop", "web", **REFUSED))
            for name in ("deploy/web", "deploy/shop/web", "shop/web")
        ),
    ],
)
def test_what_was_refused_is_found_by_its_own_name(name, refused):
    (verdict,) = bayplan.load(node("a"), refused).explain(name).pods

    assert "no PriorityClass with name missing" in verdict.message
