# Two whole nodes in one rack. Needs nodes with the label example.com/rack.
apiVersion: batch/v1
kind: Job
metadata:
  name: ring
  annotations:
    muster.dev/min-member: all
    muster.dev/topology-required: example.com/rack
spec:
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "540"]
          resources:
            limits: {nvidia.com/gpu: 8}
