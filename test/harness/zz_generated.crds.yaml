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
