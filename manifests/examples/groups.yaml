# Ranks 0 to 15 share one rack, and 16 to 31 share one too. The key is the sandbox's: use the label that your nodes have.
apiVersion: batch/v1
kind: Job
metadata:
  name: pipeline
  annotations:
    muster.dev/min-member: all
    muster.dev/group-size: "16"
    muster.dev/group-topology: sandbox.muster.dev/rack
spec:
  completionMode: Indexed
  completions: 32
  parallelism: 32
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "540"]
          resources:
            limits: {nvidia.com/gpu: 1}
