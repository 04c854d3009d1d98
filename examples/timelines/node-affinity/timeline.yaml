# Neither twenty nodes with the wrong disk nor a taint causes an attempt. The label does.
- at: 10s
  apply:
    apiVersion: v1
    kind: Node
    metadata: {name: hdd, labels: {disk: hdd}, annotations: {bayplan/replicas: "20"}}
    status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}
- {at: 20s, patch: {kind: Node, metadata: {name: a}, spec: {taints: [{key: old, effect: PreferNoSchedule}]}}}
- {at: 30s, patch: {kind: Node, metadata: {name: a, labels: {disk: ssd}}}}
