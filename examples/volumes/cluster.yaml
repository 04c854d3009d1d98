# Four nodes, each with one local disk, and a pod whose 10Gi claim has yet to choose among them.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {kubernetes.io/hostname: a}
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-500gi}
spec:
  storageClassName: local
  capacity: {storage: 500Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]
---
apiVersion: v1
kind: Node
metadata:
  name: b
  labels: {kubernetes.io/hostname: b}
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-40gi}
spec:
  storageClassName: local
  capacity: {storage: 40Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]
---
apiVersion: v1
kind: Node
metadata:
  name: c
  labels: {kubernetes.io/hostname: c}
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-12gi}
spec:
  storageClassName: local
  capacity: {storage: 12Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [c]}]
---
apiVersion: v1
kind: Node
metadata:
  name: d
  labels: {kubernetes.io/hostname: d}
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-5gi}
spec:
  storageClassName: local
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [d]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers:
    - name: db
      image: postgres:17
      resources:
        requests: {cpu: 500m, memory: 1Gi}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data}
