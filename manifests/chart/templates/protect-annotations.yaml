{{- with .Values.admission.protectAnnotations }}
{{- if .enabled }}
{{- $scheduler := printf "system:serviceaccount:%s:muster-scheduler" $.Release.Namespace -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-protect-annotations
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A status update may change annotations too, and those of a Binding are copied to its pod.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status, pods/binding, bindings]
  matchConditions:
    - name: not-the-scheduler
      expression: |-
        !(request.userInfo.username in {{ prepend (.exemptUsers | default list) $scheduler | toJson }})
  variables:
    - name: changed
      expression: >-
        ['muster.dev/admitted-queue', 'muster.dev/admitted-pool', 'muster.dev/admitted-protected', 'muster.dev/backfill-until'].filter(key,
        object.metadata.?annotations[?key] !=
        (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?key]))
  validations:
    - expression: size(variables.changed) == 0
      reason: Forbidden
      messageExpression: >-
        'only the Muster scheduler may set, change or remove the annotation ' + variables.changed[0] +
        '; to choose a queue, set muster.dev/queue on the workload'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-protect-annotations
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
spec:
  policyName: muster-protect-annotations
  validationActions: [Deny]
{{- end }}
{{- end }}
