# A Prometheus rule file. For the Prometheus operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: muster
    rules:
      - alert: MusterNoLeader
        expr: absent(muster_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Muster is scheduling.
          description: None leads, or none can be scraped. Running pods are not affected, but no gang starts.

      - alert: MusterAPIServiceUnavailable
        expr: min(muster_apiservice_available) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server cannot reach Muster's visibility API.
          description: Gangs cannot be listed, and no namespace finishes deleting. The scheduler's log and `kubectl muster gangs` name the likely cause.

      - alert: MusterGangStuckStarting
        expr: |
          sum by (queue) (muster_pending_gangs{reason="Starting"}) > 0
          unless sum by (queue) (increase(muster_gang_wait_seconds_count[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Gangs of queue {{ $labels.queue }} are placed but do not bind.
          description: Volumes that do not bind, or binds that are refused, are the usual causes. Run `kubectl muster gangs -A -o wide`.

      - alert: MusterGangsNeedCorrection
        expr: |
          sum by (queue, reason) (muster_pending_gangs{reason=~"InvalidSpec|QueueNotFound|QueueNotAllowed|ExceedsQueueLimit"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} gangs of queue {{ $labels.queue }} wait with the reason {{ $labels.reason }}."
          description: They will not start until someone corrects the workload or the queue.

      - alert: MusterGuaranteeNotMet
        expr: |
          max by (queue, resource) (muster_queue_used) == 0
          and on (queue, resource) muster_queue_guaranteed > 0
          and on (queue) muster_pending_gangs{reason="WaitingForNodes"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has none of its guaranteed {{ $labels.resource }} while gangs wait for nodes.
          description: The guarantees may add up to more than the nodes have, or other schedulers' pods may hold the room.

      - alert: MusterSlowPlacement
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(muster_placement_duration_seconds_bucket[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slowest attempts to place a gang take {{ $value | humanizeDuration }}.
          description: No other pod is scheduled during an attempt. Look for large gangs with pod affinity or hard spreading.

      - alert: MusterRepairsTimeOut
        expr: sum by (queue) (increase(muster_evicted_pods_total{cause="repair_timeout"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Gangs of queue {{ $labels.queue }} lost members that did not come back, and were evicted.
          description: Look for lost nodes, and for controllers that cannot create pods.

      - alert: MusterRecordHasAProblem
        expr: max by (problem) (muster_record_problem) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The record of history and usage has the problem "{{ $labels.problem }}".
          description: Scheduling goes on, but reports may be incomplete. The leader's log has the cause.
