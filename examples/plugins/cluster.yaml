apiVersion: v1
kind: Node
metadata:
  name: on-demand
  labels: {example.com/hourly-price: "3.06"}
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 4}
---
apiVersion: v1
kind: Node
metadata:
  name: reserved
  labels: {example.com/hourly-price: "1.96"}
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 4}
---
apiVersion: v1
kind: Node
metadata:
  name: spot
  labels: {example.com/hourly-price: "0.92"}
status:
  capacity: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 4}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 4
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      containers:
        - name: main
          image: inference
          resources:
            limits: {cpu: 1, memory: 4Gi, nvidia.com/gpu: 1}
