# Two whole nodes in one rack. The key is the sandbox's: use the label that your nodes have.
apiVersion: batch/v1
kind: Job
metadata:
  name: ring
  annotations:
    muster.dev/min-member: all
    muster.dev/topology-required: sandbox.muster.dev/rack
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
