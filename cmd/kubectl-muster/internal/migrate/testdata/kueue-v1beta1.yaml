apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: default-flavor}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Cohort
metadata: {name: batch}
spec: {parentName: company}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: batch}
spec:
  cohort: batch
  namespaceSelector: {matchLabels: {team: batch}}
  stopPolicy: HoldAndDrain
  admissionChecks: [provisioning]
  flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}
  resourceGroups:
    - coveredResources: [cpu, pods]
      flavors:
        - name: default-flavor
          resources: [{name: cpu, nominalQuota: 1500m, borrowingLimit: 1}, {name: pods, nominalQuota: 10}]
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: alone}
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: default-flavor
          resources: [{name: nvidia.com/gpu, nominalQuota: 4}]
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: nightly}
spec: {clusterQueue: batch, stopPolicy: Hold}
