# Each run is a Job, and so a gang of its own. The annotations go on the jobTemplate.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    metadata:
      annotations:
        muster.dev/min-member: all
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
                limits: {nvidia.com/gpu: 4}
