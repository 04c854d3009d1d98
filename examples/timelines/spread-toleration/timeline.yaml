# Another pod's toleration causes no attempt. The pod's own does.
- {at: 10s, patch: {kind: Pod, metadata: {name: web-1}, spec: {tolerations: [{key: reserved, operator: Exists}]}}}
- {at: 20s, patch: {kind: Pod, metadata: {name: web-3}, spec: {tolerations: [{key: reserved, operator: Exists}]}}}
