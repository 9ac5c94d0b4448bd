{{- with .Values.admission.verifyUser }}
{{- if .enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-verify-user
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, replicationcontrollers]
      - apiGroups: {{ concat (list "apps" "batch" "scheduling.k8s.io") (.apiGroups | default list) | uniq | toJson }}
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: ["*"]
        scope: Namespaced
  matchConditions:
    # Kubernetes' own controllers copy the annotation from objects that have passed this policy.
    - name: not-an-exempt-user
      expression: |-
        !(request.userInfo.username in {{ prepend (.exemptUsers | default list) "system:kube-controller-manager" | toJson }})
    - name: not-in-an-exempt-group
      expression: |-
        !request.userInfo.?groups.orValue([]).exists(group, group in {{ prepend (.exemptGroups | default list) "system:serviceaccounts:kube-system" | toJson }})
  variables:
    # What the object and its templates say, now and before.
    - name: stated
      expression: >-
        [dyn(object), dyn(oldObject == null ? object : oldObject)].map(o,
        [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata, o.?spec.?jobTemplate.?spec.?template.?metadata]
        .map(metadata, string(metadata.?annotations[?'muster.dev/user'].orValue(''))))
    - name: others
      expression: variables.stated[0].filter(user, user != '' && user != request.userInfo.username)
  validations:
    - expression: oldObject != null || size(variables.others) == 0
      reason: Forbidden
      messageExpression: >-
        'the annotation muster.dev/user is "' + variables.others[0] + '", but must be your own name, "' + request.userInfo.username + '"'
    # An edit would move running pods out from under a userLimit.
    - expression: variables.stated[0] == variables.stated[1]
      reason: Forbidden
      message: the annotation muster.dev/user cannot be added, changed or removed once the object exists
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-verify-user
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
spec:
  policyName: muster-verify-user
  validationActions: [Deny]
{{- end }}
{{- end }}
