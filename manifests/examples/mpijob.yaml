# A launcher and four workers: one gang of five pods. Needs the MPI operator.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: solver
spec:
  slotsPerWorker: 4
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers:
            - name: launcher
              image: busybox:1.37
              command: [sleep, "540"]
              resources:
                requests: {cpu: 1}
    Worker:
      replicas: 4
      template:
        spec:
          schedulerName: muster
          containers:
            - name: worker
              image: busybox:1.37
              command: [sleep, "infinity"]
              resources:
                limits: {nvidia.com/gpu: 4}
