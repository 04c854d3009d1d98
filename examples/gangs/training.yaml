# Eight workers that are of no use apart, and room for six.
# bayplan explain -f examples/gangs/training.yaml --config examples/gangs/config.yaml
apiVersion: v1
kind: Node
metadata:
  name: gpu
  annotations: {bayplan/replicas: "3"}
status:
  capacity: {cpu: 32, memory: 128Gi, pods: 110, nvidia.com/gpu: 2}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: training
spec:
  minMember: 8
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  parallelism: 8
  completions: 8
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: training}
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: trainer
          resources:
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
