"""Device selectors: Kubernetes' dialect of CEL, on top of cel-expr-python."""
