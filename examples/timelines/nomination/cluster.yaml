# One full node, and an urgent pod that needs all of it. The victim takes a minute to stop.
apiVersion: v1
kind: List
items:
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
  - {apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: batch}
    spec:
      nodeName: a
      terminationGracePeriodSeconds: 60
      containers: [{name: main, image: batch, resources: {requests: {cpu: 4}}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: checkout}
    spec:
      priorityClassName: urgent
      containers: [{name: main, image: checkout, resources: {requests: {cpu: 4}}}]
