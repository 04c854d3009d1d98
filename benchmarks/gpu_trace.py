"""A production GPU cluster of 1,523 nodes, with all its 8,152 pods pending at once.

The trace is Alibaba's, published with Weng et al., "Beware of Fragmentation", USENIX ATC 2023. A share of a GPU
counts as a whole one here, so some pods cannot fit.
"""

import csv

from benchmarks.workloads import node, pod
from tests.support.objects import expression, on_nodes

# Each table goes by its published name, or by a short one.
_NODE_FILES = "openb_node_list_all_node.csv", "nodes.csv"
_POD_FILES = "openb_pod_list_gpuspec33.csv", "pods.csv"
_GPU = "nvidia.com/gpu"
WHERE_TO_GET_IT = (
    f"give --trace a folder with {_NODE_FILES[0]} and {_POD_FILES[0]}, "
    "from data/csv/ of https://github.com/hkust-adsl/kubernetes-scheduler-simulator"
)


def read_trace(folder, share=1):
    """A `share` below 1 takes an even sample of the nodes and of the pods."""
    step = max(1, round(1 / share))
    return [*map(_node, _rows(folder, _NODE_FILES)[::step]), *map(_pod, _rows(folder, _POD_FILES)[::step])]


def _rows(folder, names):
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    if file is None:
        raise SystemExit(f"{folder} has no {names[0]}; {WHERE_TO_GET_IT}")
    return list(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()))


def _node(row):
    capacity = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", _GPU: row["gpu"]}
    return node(row["sn"], {"gpu-model": row["model"] or "none"}, **capacity)


def _pod(row):
    found = pod(row["name"], row["qos"], f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi")
    if int(row["num_gpu"]):
        found["spec"]["containers"][0]["resources"]["limits"] = {_GPU: row["num_gpu"]}
    if row["gpu_spec"]:
        found["spec"]["affinity"] = on_nodes(expression("gpu-model", "In", *row["gpu_spec"].split("|")))
    return found
