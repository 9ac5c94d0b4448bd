# Three replicas that start in order, once there is room for all three.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
  annotations:
    muster.dev/min-member: all
spec:
  replicas: 3
  serviceName: shards
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
    spec:
      schedulerName: muster
      containers:
        - name: shard
          image: busybox:1.37
          command: [sleep, "infinity"]
          resources:
            limits: {nvidia.com/gpu: 4}
