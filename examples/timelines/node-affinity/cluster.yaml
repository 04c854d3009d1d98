# The pod needs an SSD, and the only node has none.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: db}
    spec:
      nodeSelector: {disk: ssd}
      containers: [{name: main, image: postgres}]
