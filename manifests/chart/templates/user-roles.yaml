apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-viewer
  labels:
    {{- include "muster.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToView }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [muster.dev]
    resources: [queues]
    verbs: [get, list, watch]
  - apiGroups: [visibility.muster.dev]
    resources: [gangs]
    verbs: [get, list, watch]
  - apiGroups: [visibility.muster.dev]
    resources: [ganghistories, usagetotals]
    verbs: [get, list]
  - apiGroups: [visibility.muster.dev]
    resources: [queueviews, nodeusages]
    verbs: [list]
  # These change nothing. A trial also takes the right to create its workload, and a drain's to list all gangs.
  - apiGroups: [visibility.muster.dev]
    resources: [trials, draintrials]
    verbs: [create]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.visibility.muster.dev]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-admin
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - apiGroups: [muster.dev]
    resources: [queues]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [visibility.muster.dev]
    resources: [gangs]
    verbs: [get, list, watch]
  - apiGroups: [visibility.muster.dev]
    resources: [ganghistories, usagetotals]
    verbs: [get, list]
  - apiGroups: [visibility.muster.dev]
    resources: [queueviews, nodeusages]
    verbs: [list]
  # These change nothing. A trial also takes the right to create its workload, and a drain's to list all gangs.
  - apiGroups: [visibility.muster.dev]
    resources: [trials, draintrials]
    verbs: [create]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.visibility.muster.dev]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-metrics-reader
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
