"""Makes tests/recordings/: seeded random clusters, with what the real kube-scheduler decides for a few probe pods.

A case follows from its family and seed alone. Every draw shifts all later ones, so adding, dropping or reordering a
draw changes the cases, and they must then be recorded again.
"""
