apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: hopper}
spec:
  nodeLabels: {nvidia.com/gpu.product: h100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: spot}
spec:
  nodeLabels: {nvidia.com/gpu.product: a100, example.com/capacity: spot}
  tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: lab}
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: spot
          resources: [{name: nvidia.com/gpu, nominalQuota: 2}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: lab
  namespaceSelector: {}
  fairSharing: {weight: "1.5"}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any
          resources: [{name: cpu, nominalQuota: 40}, {name: memory, nominalQuota: 512Gi}]
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: hopper
          resources: [{name: nvidia.com/gpu, nominalQuota: 8, borrowingLimit: 4}]
        - name: spot
          resources: [{name: nvidia.com/gpu, nominalQuota: 4}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  cohortName: lab
  namespaceSelector: {}
  queueingStrategy: StrictFIFO
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any
          resources: [{name: cpu, nominalQuota: 24, lendingLimit: 4}, {name: memory, nominalQuota: 256Gi}]
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: hopper
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: transcribe}
spec: {clusterQueue: speech}
