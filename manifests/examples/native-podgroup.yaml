# Kubernetes' own PodGroup. Needs an API server with the GenericWorkload gate and scheduling.k8s.io/v1beta1.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata:
  name: solver
spec:
  schedulingPolicy:
    gang: {minCount: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: solver
spec:
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: muster
      schedulingGroup: {podGroupName: solver}
      restartPolicy: Never
      containers:
        - name: solver
          image: busybox:1.37
          command: [sleep, "540"]
          resources:
            limits: {nvidia.com/gpu: 8}
