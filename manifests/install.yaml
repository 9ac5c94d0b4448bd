# Generated from manifests/chart by hack/generate-install.sh. Do not edit.
#
# Install:    kubectl apply -f install.yaml
# Upgrade:    see docs/install.md, to keep the visibility port that the installation has.
# Uninstall:  kubectl delete -f install.yaml -l app.kubernetes.io/name=muster
# The label spares the CRD. Without it, every Queue is deleted too.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: queues.muster.dev
spec:
  group: muster.dev
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    shortNames:
    - mq
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent
      name: Parent
      type: string
    - description: GPUs in use, descendants included
      jsonPath: .status.used.nvidia\.com/gpu
      name: GPUs
      type: string
    - description: GPUs guaranteed
      jsonPath: .spec.guaranteed.nvidia\.com/gpu
      name: Guaranteed
      type: string
    - description: GPUs at most
      jsonPath: .spec.limit.nvidia\.com/gpu
      name: Limit
      type: string
    - jsonPath: .status.pendingGangs
      name: Pending
      type: integer
    - jsonPath: .status.runningGangs
      name: Running
      type: integer
    - jsonPath: .spec.suspend
      name: Suspended
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - description: GPUs kept for pods that are not placed yet
      jsonPath: .status.reserved.nvidia\.com/gpu
      name: Reserved
      priority: 1
      type: string
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .spec.order
      name: Order
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Queue is a line of gangs and a share of the cluster.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: QueueSpec is what an administrator decides about a queue.
              Every field is optional.
            properties:
              expedite:
                description: Expedite has gangs that go first, in this order, each
                  as namespace/gang. It gives them no quota and no right to evict.
                items:
                  maxLength: 384
                  type: string
                  x-kubernetes-validations:
                  - message: must be a namespace and a gang's name, such as vision/job-paper
                    rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              guaranteed:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: |-
                  Guaranteed can always be taken back from borrowers. A resource left out counts as zero.
                  It does not cover the pools in which some queue is guaranteed that resource.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: 'self.map(r, type(self[r]) == int ? self[r] <
                    0 : self[r].startsWith(''-''), ''%s: %s must not be negative''.format([r,
                    self[r]]))[0]'
                  rule: '!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith(''-''))'
              limit:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: Limit is a hard cap on all pools together, descendants
                  included. A resource left out is unlimited; zero means none.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: 'self.map(r, type(self[r]) == int ? self[r] <
                    0 : self[r].startsWith(''-''), ''%s: %s must not be negative''.format([r,
                    self[r]]))[0]'
                  rule: '!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith(''-''))'
              maxRuntime:
                description: MaxRuntime is how long gangs run, here and below, before
                  they make way for one that waits. Absent or 0s, they never do.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              minRuntime:
                description: MinRuntime is how long gangs run, here and below, before
                  they can be preempted or reclaimed.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              namespaceSelector:
                description: NamespaceSelector says who may submit, here and below.
                  Absent or empty, everyone may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - fieldPath: .matchExpressions
                  message: operator must be In, NotIn, Exists or DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
                - fieldPath: .matchExpressions
                  message: In and NotIn need values, and other operators take none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn''] == (has(e.values) && size(e.values)
                    > 0))'
              order:
                default: BestEffortFIFO
                description: Order defaults to BestEffortFIFO.
                enum:
                - BestEffortFIFO
                - StrictFIFO
                - FairShare
                type: string
              parent:
                description: Parent is the queue above this one. Its limit binds all
                  its descendants together.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a queue: lower-case letters, digits,
                    ''-'' and ''.'''
                  rule: self == '' || !format.dns1123Subdomain().validate(self).hasValue()
              pools:
                description: Pools is in order of preference. A pool that is not listed
                  is unlimited, has no guarantee and comes last.
                items:
                  description: PoolQuota is a queue's share of the nodes of one pool.
                  properties:
                    guaranteed:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      description: Guaranteed can always be taken back from those
                        who borrow in the pool.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - messageExpression: 'self.map(r, type(self[r]) == int ? self[r]
                          < 0 : self[r].startsWith(''-''), ''%s: %s must not be negative''.format([r,
                          self[r]]))[0]'
                        rule: '!self.exists(r, type(self[r]) == int ? self[r] < 0
                          : self[r].startsWith(''-''))'
                    limit:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      description: Limit is a hard cap in the pool, descendants included.
                        A resource left out is unlimited; zero means none.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - messageExpression: 'self.map(r, type(self[r]) == int ? self[r]
                          < 0 : self[r].startsWith(''-''), ''%s: %s must not be negative''.format([r,
                          self[r]]))[0]'
                        rule: '!self.exists(r, type(self[r]) == int ? self[r] < 0
                          : self[r].startsWith(''-''))'
                    name:
                      description: 'Name is the value of the label that puts nodes
                        into the pool: by default muster.dev/pool, or else nvidia.com/gpu.product.'
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .guaranteed
                    messageExpression: 'self.guaranteed.map(r, r in self.limit &&
                      (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches(''[eE][-+]?[0-9]{3}'')
                      && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) ==
                      int || !self.limit[r].matches(''[eE][-+]?[0-9]{3}'') && isQuantity(self.limit[r]))
                      && (type(self.guaranteed[r]) == int ? quantity(''0'').add(self.guaranteed[r])
                      : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r])
                      == int ? quantity(''0'').add(self.limit[r]) : quantity(self.limit[r]))),
                      ''%s in pool %s: the guarantee of %s is above the limit of %s''.format([r,
                      self.name, self.guaranteed[r], self.limit[r]]))[0]'
                    rule: '!has(self.guaranteed) || !has(self.limit) || !self.guaranteed.exists(r,
                      r in self.limit && (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches(''[eE][-+]?[0-9]{3}'')
                      && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) ==
                      int || !self.limit[r].matches(''[eE][-+]?[0-9]{3}'') && isQuantity(self.limit[r]))
                      && (type(self.guaranteed[r]) == int ? quantity(''0'').add(self.guaranteed[r])
                      : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r])
                      == int ? quantity(''0'').add(self.limit[r]) : quantity(self.limit[r]))))'
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - messageExpression: self.map(p, !self.exists_one(other, other.name
                    == p.name), 'pool %s is listed more than once'.format([p.name]))[0]
                  rule: self.all(p, self.exists_one(other, other.name == p.name))
              priority:
                description: |-
                  Priority orders what siblings borrow. Borrowed work of a higher one goes before, and may evict, that of a lower one.
                  It defaults to 0, which is also that of a queue's own gangs among its children.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              repairTimeout:
                default: 30m
                description: RepairTimeout is how long room is kept for pods that
                  do not arrive. It defaults to 30m; 0s means that it is never released.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              reservationTimeout:
                default: 1h
                description: |-
                  ReservationTimeout is how long a starved gang keeps its reservation while none of the pods that it waits for ends
                  and its start is unknown. The room is then released for as long again. It defaults to 1h; 0s means that it is never released.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              starvationTimeout:
                default: 10m
                description: StarvationTimeout is how long the head waits before room
                  is reserved for it. It defaults to 10m; 0s means never.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              suspend:
                default: false
                description: Suspend starts no new gang, here and below. Running gangs
                  stay.
                type: boolean
              usageHalfLife:
                description: |-
                  UsageHalfLife makes the shares of the queue's children and users their usage over time, in which the past counts half
                  as much with each such span. Absent or 0s, only present usage counts.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration that is not negative, such as 90s, 10m
                    or 1h30m
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                    && duration(self) >= duration('0s')
              userLimit:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: UserLimit is a hard cap for each user, on all pools together
                  and descendants included.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - messageExpression: 'self.map(r, type(self[r]) == int ? self[r] <
                    0 : self[r].startsWith(''-''), ''%s: %s must not be negative''.format([r,
                    self[r]]))[0]'
                  rule: '!self.exists(r, type(self[r]) == int ? self[r] < 0 : self[r].startsWith(''-''))'
              weight:
                default: 1
                description: Weight is the queue's share of spare capacity among its
                  siblings. It defaults to 1; 0 comes last.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .guaranteed
              messageExpression: 'self.guaranteed.map(r, r in self.limit && (type(self.guaranteed[r])
                == int || !self.guaranteed[r].matches(''[eE][-+]?[0-9]{3}'') && isQuantity(self.guaranteed[r]))
                && (type(self.limit[r]) == int || !self.limit[r].matches(''[eE][-+]?[0-9]{3}'')
                && isQuantity(self.limit[r])) && (type(self.guaranteed[r]) == int
                ? quantity(''0'').add(self.guaranteed[r]) : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r])
                == int ? quantity(''0'').add(self.limit[r]) : quantity(self.limit[r]))),
                ''%s: the guarantee of %s is above the limit of %s''.format([r, self.guaranteed[r],
                self.limit[r]]))[0]'
              rule: '!has(self.guaranteed) || !has(self.limit) || !self.guaranteed.exists(r,
                r in self.limit && (type(self.guaranteed[r]) == int || !self.guaranteed[r].matches(''[eE][-+]?[0-9]{3}'')
                && isQuantity(self.guaranteed[r])) && (type(self.limit[r]) == int
                || !self.limit[r].matches(''[eE][-+]?[0-9]{3}'') && isQuantity(self.limit[r]))
                && (type(self.guaranteed[r]) == int ? quantity(''0'').add(self.guaranteed[r])
                : quantity(self.guaranteed[r])).isGreaterThan((type(self.limit[r])
                == int ? quantity(''0'').add(self.limit[r]) : quantity(self.limit[r]))))'
            - fieldPath: .maxRuntime
              messageExpression: '''is '' + self.maxRuntime + '', but must be 0s or
                at least the minRuntime of '' + self.minRuntime'
              rule: '!has(self.minRuntime) || !has(self.maxRuntime) || !self.minRuntime.matches(''^([0-9.]+(ns|us|µs|ms|s|m|h))+$'')
                || !self.maxRuntime.matches(''^([0-9.]+(ns|us|µs|ms|s|m|h))+$'') ||
                duration(self.maxRuntime) == duration(''0s'') || duration(self.maxRuntime)
                >= duration(self.minRuntime)'
          status:
            description: QueueStatus is what the scheduler reports about a queue.
            properties:
              conditions:
                description: Conditions has the type Valid.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              pendingGangs:
                description: PendingGangs counts this queue's own gangs whose minimum
                  is not bound.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              pools:
                description: Pools has those that the spec lists, and then the others
                  in which anything is used or reserved.
                items:
                  description: PoolStatus is the part of a queue's usage that is in
                    one pool.
                  properties:
                    name:
                      type: string
                    reserved:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      description: ResourceList is a set of (resource name, quantity)
                        pairs.
                      type: object
                    used:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      description: ResourceList is a set of (resource name, quantity)
                        pairs.
                      type: object
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              reserved:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: Reserved is kept for pods that are not placed yet, descendants
                  included.
                type: object
              runningGangs:
                description: RunningGangs counts this queue's own gangs whose minimum
                  is bound.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              used:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  pattern: ^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: Used is the charge of every placed pod that is not gone
                  yet, descendants included.
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.parent
          message: a queue cannot be its own parent
          rule: '!has(self.spec) || !has(self.spec.parent) || self.spec.parent !=
            self.metadata.name'
    served: true
    storage: true
    subresources:
      status: {}
---
# Some clusters, such as GKE's, admit a system priority outside kube-system only where a quota covers it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  # It is there to permit, not to limit.
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-cluster-critical"]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: muster
      resourceNamespace: muster-system
    profiles:
    - plugins:
        multiPoint:
          enabled:
          - name: Muster
      schedulerName: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-scheduler
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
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
kind: ClusterRole
metadata:
  name: muster-viewer
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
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
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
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
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-scheduler
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-scheduler
subjects:
  - kind: ServiceAccount
    name: muster-scheduler
    namespace: "muster-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["muster", "muster-visibility"]
    verbs: [get, update]
  # The record of history and usage. It can change no other ConfigMap, such as its own configuration.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [muster-record, muster-record-stories-0, muster-record-stories-1, muster-record-stories-2, muster-record-stories-3, muster-record-stories-4, muster-record-stories-5, muster-record-stories-6, muster-record-stories-7, muster-record-stories-8, muster-record-stories-9, muster-record-stories-10, muster-record-stories-11, muster-record-stories-12, muster-record-stories-13, muster-record-stories-14, muster-record-stories-15, muster-record-stories-16, muster-record-stories-17, muster-record-stories-18, muster-record-stories-19, muster-record-stories-20, muster-record-stories-21, muster-record-stories-22, muster-record-stories-23, muster-record-usage-0, muster-record-usage-1, muster-record-usage-2, muster-record-usage-3, muster-record-usage-4, muster-record-usage-5, muster-record-usage-6, muster-record-usage-7, muster-record-usage-8, muster-record-usage-9, muster-record-usage-10, muster-record-usage-11, muster-record-usage-12, muster-record-usage-13, muster-record-usage-14, muster-record-usage-15, muster-record-usage-16, muster-record-usage-17, muster-record-usage-18, muster-record-usage-19, muster-record-usage-20, muster-record-usage-21, muster-record-usage-22, muster-record-usage-23, muster-record-usage-24, muster-record-usage-25, muster-record-usage-26, muster-record-usage-27, muster-record-usage-28, muster-record-usage-29, muster-record-usage-30, muster-record-usage-31, muster-record-usage-32, muster-record-usage-33, muster-record-usage-34, muster-record-usage-35, muster-record-usage-36, muster-record-usage-37, muster-record-usage-38, muster-record-usage-39, muster-record-usage-40, muster-record-usage-41, muster-record-usage-42, muster-record-usage-43, muster-record-usage-44, muster-record-usage-45, muster-record-usage-46, muster-record-usage-47, muster-record-usage-48, muster-record-usage-49, muster-record-usage-50, muster-record-usage-51, muster-record-usage-52, muster-record-usage-53, muster-record-usage-54, muster-record-usage-55, muster-record-usage-56, muster-record-usage-57, muster-record-usage-58, muster-record-usage-59, muster-record-usage-60, muster-record-usage-61, muster-record-usage-62, muster-record-usage-63, muster-record-usage-64, muster-record-usage-65, muster-record-usage-66, muster-record-usage-67, muster-record-usage-68, muster-record-usage-69, muster-record-usage-70, muster-record-usage-71, muster-record-usage-72, muster-record-usage-73, muster-record-usage-74, muster-record-usage-75, muster-record-usage-76, muster-record-usage-77, muster-record-usage-78, muster-record-usage-79, muster-record-usage-80, muster-record-usage-81, muster-record-usage-82, muster-record-usage-83, muster-record-usage-84, muster-record-usage-85, muster-record-usage-86, muster-record-usage-87, muster-record-usage-88, muster-record-usage-89, muster-record-usage-90]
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
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: muster-scheduler
subjects:
  - kind: ServiceAccount
    name: muster-scheduler
    namespace: "muster-system"
---
# The authorities that sign the API server's and users' client certificates are published in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-scheduler-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: muster-scheduler
    namespace: "muster-system"
---
apiVersion: v1
kind: Service
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  selector:
    app.kubernetes.io/name: muster
    app.kubernetes.io/component: scheduler
  ports:
    - name: visibility
      port: 443
      targetPort: visibility
    - name: metrics
      port: 10259
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-scheduler
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  replicas: 2
  strategy:
    # A replica that cannot start, for a misspelt arg or a missing right, then replaces none that works.
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/name: muster
        app.kubernetes.io/version: v0.1.0
      annotations:
        checksum/config: 3b75d9c19ab36e1c62e6666251fb17f5bd3b41186ae85dda4b1a5a48b772b32a
    spec:
      serviceAccountName: muster-scheduler
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: scheduler
          image: "muster-scheduler:v0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/muster/config.yaml
            - --secure-port=10259
            - --visibility-port=10250
            # Otherwise a replica that cannot learn who signs the API server's requests starts, and refuses them all.
            - --authentication-tolerate-lookup-failure=false
          env:
            # Where the other replicas reach this one's visibility API while it leads.
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: metrics
              containerPort: 10259
            - name: visibility
              containerPort: 10250
          startupProbe:
            httpGet: {path: /livez, port: metrics, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # Unlike /livez, /healthz fails for a leader that has stopped renewing its lease.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/muster
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: muster-scheduler
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: muster
                    app.kubernetes.io/component: scheduler
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.visibility.muster.dev
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  group: visibility.muster.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  # Each replica makes its own certificate in memory, so there is no authority to name.
  insecureSkipTLSVerify: true
  service:
    name: muster-scheduler
    namespace: "muster-system"
    port: 443
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: muster-scheduler
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  # Ahead of the built-in schemas for ServiceAccounts, at 900 and 9000.
  matchingPrecedence: 850
  priorityLevelConfiguration:
    name: muster-scheduler
  # One namespace's large gang then does not hold up the writes for another's.
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: muster-scheduler, namespace: "muster-system"}
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - verbs: ["*"]
          nonResourceURLs: ["*"]
---
# A leader that cannot renew its lease exits, so a renewal must not wait behind the scheduler's own binds either.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: muster-leader-election
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  matchingPrecedence: 150
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: muster-scheduler, namespace: "muster-system"}
      resourceRules:
        - verbs: [get, create, update]
          apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["muster-system"]
---
# Without these, the API server queues the scheduler's requests with those of every other ServiceAccount.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: muster-scheduler
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 40
    # Lent seats come back only after seconds, and a gang's binds come all at once.
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 200}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-protect-annotations
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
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
        !(request.userInfo.username in ["system:serviceaccount:muster-system:muster-scheduler"])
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
    app.kubernetes.io/name: muster
    app.kubernetes.io/version: "v0.1.0"
spec:
  policyName: muster-protect-annotations
  validationActions: [Deny]
