# A launcher and two workers in one PodGroup, as the MPI operator arranges them.
# Needs the PodGroup CRD of scheduler-plugins.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: allreduce
spec:
  minMember: 3
  minResources: {nvidia.com/gpu: 16}
---
apiVersion: v1
kind: Pod
metadata:
  name: allreduce-launcher
  labels:
    scheduling.x-k8s.io/pod-group: allreduce
spec:
  schedulerName: muster
  restartPolicy: Never
  containers:
    - name: launcher
      image: busybox:1.37
      command: [sleep, "540"]
      resources:
        requests: {cpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: allreduce-worker
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: allreduce
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "540"]
          resources:
            limits: {nvidia.com/gpu: 8}
