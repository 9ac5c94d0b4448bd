# The first half of `make demo`: two teams on four nodes of 8 GPUs, and a gang that starts.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: org
spec:
  guaranteed: {nvidia.com/gpu: 32}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: serving
spec:
  parent: org
  guaranteed: {nvidia.com/gpu: 16}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  parent: org
  guaranteed: {nvidia.com/gpu: 16}
  limit: {nvidia.com/gpu: 24}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  annotations:
    muster.dev/min-member: "2"
    muster.dev/queue: serving
spec:
  replicas: 2
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      schedulerName: muster
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 8}
