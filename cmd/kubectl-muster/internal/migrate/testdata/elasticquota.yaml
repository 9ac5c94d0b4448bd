apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: quota}
spec:
  min: {nvidia.com/gpu: 4}
  max: {nvidia.com/gpu: 6, cpu: 20, memory: 40Gi}
