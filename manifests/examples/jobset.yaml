# A driver and two Jobs of two workers: one gang of five pods. Needs the JobSet controller.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
spec:
  replicatedJobs:
    - name: driver
      replicas: 1
      template:
        spec:
          completions: 1
          parallelism: 1
          template:
            spec:
              schedulerName: muster
              restartPolicy: Never
              containers:
                - name: driver
                  image: busybox:1.37
                  command: [sleep, "540"]
                  resources:
                    requests: {cpu: 1}
    - name: workers
      replicas: 2
      template:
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
