apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: science}
spec:
  parent: root
  capability: {nvidia.com/gpu: 16}
  deserved: {nvidia.com/gpu: 12}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: physics}
spec:
  parent: science
  weight: 3
  reclaimable: false
  dequeueStrategy: fifo
  capability: {nvidia.com/gpu: 12, cpu: "0"}
  deserved: {nvidia.com/gpu: 4}
  guarantee: {resource: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: biology}
spec:
  parent: science
  weight: 1
  priority: 5
  reclaimable: true
  affinity:
    nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [wet-lab]}
