# A second node arrives before the victim has gone.
- at: 20s
  apply: {apiVersion: v1, kind: Node, metadata: {name: b}, status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}}
