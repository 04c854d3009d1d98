apiVersion: v1
kind: Namespace
metadata:
  name: bayplan
  labels:
    pod-security.kubernetes.io/enforce: restricted
