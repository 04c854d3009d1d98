"""A Kubernetes scheduler that also answers what-if questions offline."""
