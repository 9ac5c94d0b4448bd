# Two members, each with a device of its own. Needs a DRA driver with the DeviceClass gpu.example.com.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.example.com}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  annotations:
    muster.dev/min-member: all
spec:
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "540"]
          resources:
            claims: [{name: gpu}]
