{{- $lease := (include "muster.config" . | fromYaml).leaderElection -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-scheduler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-scheduler
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  # Place, explain and evict pods. patch records the queue of a pod that was created on a node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Find each pod's gang.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups]
    verbs: [list, watch]
  # Read the operators' own objects.
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list, watch]
  # Plan the pods that they create later: a LeaderWorkerSet's earlier templates, and the claims in any template.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch]
  {{- range (include "muster.config" . | fromYaml).profiles }}
  {{- range .pluginConfig }}
  {{- if eq .name "Muster" }}
  {{- range (.args | default dict).workloadKinds }}
  - apiGroups: [{{ splitList "/" (required "each of workloadKinds needs an apiVersion" .apiVersion) | first | quote }}]
    resources: [{{ required "each of workloadKinds needs a resource" .resource | quote }}]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- end }}
  {{- end }}
  # Make a trial's pods as the API server and the Trainer would.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
  # Learn how many pods any other owner wants, as the autoscaler does.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # Queues.
  - apiGroups: [muster.dev]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [muster.dev]
    resources: [queues/status]
    verbs: [update]
  # A replica that does not lead asks the leader for gangs and for the record.
  - apiGroups: [visibility.muster.dev]
    resources: [gangs, ganghistories, usagetotals, queueviews, nodeusages]
    verbs: [get, list]
  # It passes trials on in their callers' names.
  - apiGroups: [visibility.muster.dev]
    resources: [trials, draintrials]
    verbs: [create, relay]
  # Say why the API server cannot reach the visibility API.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.visibility.muster.dev]
    verbs: [get]
  # Bind volumes.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, update]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # Allocate devices.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
  # Ask the API server who is calling, and whether they may.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-scheduler
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-scheduler
subjects:
  - kind: ServiceAccount
    name: muster-scheduler
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-scheduler
  namespace: {{ $lease.resourceNamespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $lease.resourceName }}, {{ printf "%s-visibility" $lease.resourceName | quote }}]
    verbs: [get, update]
  # The record of history and usage. It can change no other ConfigMap, such as its own configuration.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [muster-record
      {{- range until 24 }}, muster-record-stories-{{ . }}{{ end }}
      {{- range until 91 }}, muster-record-usage-{{ . }}{{ end }}]
    verbs: [get, update]
  # The election announces its winner through the older events API.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-scheduler
  namespace: {{ $lease.resourceNamespace | quote }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: muster-scheduler
subjects:
  - kind: ServiceAccount
    name: muster-scheduler
    namespace: {{ .Release.Namespace | quote }}
---
# The authorities that sign the API server's and users' client certificates are published in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-scheduler-authentication-reader
  namespace: kube-system
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: muster-scheduler
    namespace: {{ .Release.Namespace | quote }}
