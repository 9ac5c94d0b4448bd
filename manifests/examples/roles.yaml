# A model server that is of use with one prefill pod and two decode pods, and grows by pairs of decode pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefill
  annotations:
    muster.dev/min-member: prefill=1,decode=2
    muster.dev/group-size: decode=2
spec:
  replicas: 2
  selector:
    matchLabels: {muster.dev/gang: llm, muster.dev/role: prefill}
  template:
    metadata:
      labels: {muster.dev/gang: llm, muster.dev/role: prefill}
    spec:
      schedulerName: muster
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, "infinity"]
          resources:
            limits: {nvidia.com/gpu: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
  annotations:
    muster.dev/min-member: prefill=1,decode=2
    muster.dev/group-size: decode=2
spec:
  replicas: 2
  selector:
    matchLabels: {muster.dev/gang: llm, muster.dev/role: decode}
  template:
    metadata:
      labels: {muster.dev/gang: llm, muster.dev/role: decode}
    spec:
      schedulerName: muster
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, "infinity"]
          resources:
            limits: {nvidia.com/gpu: 8}
