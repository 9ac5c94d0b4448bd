apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: muster
    plugins:
      multiPoint:
        enabled:
          - name: Muster
          - name: BurnIn
