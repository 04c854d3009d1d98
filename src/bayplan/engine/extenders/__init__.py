"""Extenders: web services that filter and score nodes, vet preemptions and bind pods. `network` does the calling."""
