# One pod on every node, or none at all.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: burn-in
  annotations:
    muster.dev/min-member: all
spec:
  selector:
    matchLabels: {app: burn-in}
  template:
    metadata:
      labels: {app: burn-in}
    spec:
      schedulerName: muster
      containers:
        - name: burn
          image: busybox:1.37
          command: [sleep, "infinity"]
          resources:
            limits: {nvidia.com/gpu: 8}
