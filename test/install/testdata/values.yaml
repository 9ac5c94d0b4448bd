scheduler:
  extraNames: [scheduler-plugins-scheduler]
  args: {startTimeout: 1m}
  config: {podMaxBackoffSeconds: 2}
  extraFlags: [--logging-format=json]
admission:
  protectAnnotations:
    exemptUsers: [restorer]
  requireMuster:
    enabled: true
  verifyUser:
    enabled: true
    exemptUsers: [pipeline]
    exemptGroups: [deployers]
