# Once examples/shop is running, the cluster has 3 cpu to spare, but not on any one node.
apiVersion: batch/v1
kind: Job
metadata: {name: report, namespace: shop}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: example.com/shop/report:4.1
          resources:
            requests: {cpu: 3, memory: 1Gi}
