apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  hostPath: {path: /data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: volume, labels: {app: volume}}
spec:
  schedulerName: muster
  containers: [{name: worker, image: worker}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-3}
spec:
  driver: gpu.example.com
  nodeName: node-3
  pool: {name: node-3, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]
---
apiVersion: v1
kind: Pod
metadata: {name: device, labels: {app: device}}
spec:
  schedulerName: muster
  containers: [{name: worker, image: worker}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: ray}
spec: {minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: podgroup
  labels: {app: podgroup, scheduling.x-k8s.io/pod-group: ray}
spec:
  schedulerName: scheduler-plugins-scheduler
  containers: [{name: worker, image: worker}]
---
apiVersion: v1
kind: Pod
metadata: {name: placed, labels: {app: placed}}
spec:
  schedulerName: muster
  nodeName: node-1
  containers: [{name: worker, image: worker}]
