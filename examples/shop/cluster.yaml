# A control-plane node, three workers in two zones, and what already runs there.
apiVersion: v1
kind: Node
metadata:
  name: control-plane
  labels: {kubernetes.io/hostname: control-plane, topology.kubernetes.io/zone: west-a}
spec:
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  allocatable: {cpu: 1930m, memory: 7Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1, topology.kubernetes.io/zone: west-a}
status:
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {kubernetes.io/hostname: worker-2, topology.kubernetes.io/zone: west-b}
status:
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-3
  labels: {kubernetes.io/hostname: worker-3, topology.kubernetes.io/zone: west-b, disk: ssd}
status:
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 110}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-agent, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: node-agent}
  template:
    metadata:
      labels: {app: node-agent}
    spec:
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: example.com/node-agent:1.2
          resources:
            requests: {cpu: 200m, memory: 256Mi}
