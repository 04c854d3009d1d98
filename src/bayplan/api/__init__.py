"""The Kubernetes objects as typed structs, with their quantities and selectors."""
