# Two pods of different shapes, made one gang by a label.
apiVersion: v1
kind: Pod
metadata:
  name: learner
  labels:
    muster.dev/gang: agent
  annotations:
    muster.dev/min-member: "2"
spec:
  schedulerName: muster
  restartPolicy: Never
  containers:
    - name: learner
      image: busybox:1.37
      command: [sleep, "540"]
      resources:
        limits: {nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Pod
metadata:
  name: actor
  labels:
    muster.dev/gang: agent
  annotations:
    muster.dev/min-member: "2"
spec:
  schedulerName: muster
  restartPolicy: Never
  containers:
    - name: actor
      image: busybox:1.37
      command: [sleep, "540"]
      resources:
        limits: {nvidia.com/gpu: 1}
