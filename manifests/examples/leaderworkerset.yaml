# Two groups of two pods. Each group is a gang. Needs the LeaderWorkerSet controller.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: model
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        schedulerName: muster
        containers:
          - name: server
            image: busybox:1.37
            command: [sleep, "infinity"]
            resources:
              limits: {nvidia.com/gpu: 8}
