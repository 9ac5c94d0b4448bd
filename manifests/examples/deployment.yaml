# Four replicas that start together, and keep their room through a rollout.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
  annotations:
    muster.dev/min-member: "4"
spec:
  replicas: 4
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      schedulerName: muster
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, "infinity"]
          resources:
            limits: {nvidia.com/gpu: 4}
