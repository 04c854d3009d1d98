# web-3 wants two zones. Under nodeTaintsPolicy: Honor, the tainted zone does not count as one.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: a, labels: {topology.kubernetes.io/zone: east}}
    status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata: {name: b, labels: {topology.kubernetes.io/zone: west}}
    spec: {taints: [{key: reserved, effect: NoSchedule}]}
    status: {capacity: {cpu: 4, memory: 8Gi, pods: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: a, containers: [{name: main, image: web}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-2, labels: {app: web}}, spec: {nodeName: b, containers: [{name: main, image: web}]}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-3, labels: {app: web}}
    spec:
      containers: [{name: main, image: web}]
      topologySpreadConstraints:
        - maxSkew: 1
          minDomains: 2
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: web}}
