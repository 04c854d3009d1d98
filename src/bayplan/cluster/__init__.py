"""The scheduler's view of the cluster: nodes as columns, pods and their indexes."""
