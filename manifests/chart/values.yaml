image:
  # Where you pushed what `make image` built.
  repository: muster-scheduler
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. The others keep their caches warm and take over.
replicas: 2

scheduler:
  # Further values of spec.schedulerName that Muster answers to, beside "muster".
  extraNames: []
  # Muster's plugin args, such as {startTimeout: 30s}.
  args: {}
  # Added to every profile: plugins or pluginConfig.
  profile: {}
  # Merged over the KubeSchedulerConfiguration. `profiles` here replaces the three values above.
  config: {}
  # More command-line flags, such as --v=3.
  extraFlags: []
  # The port of health checks and metrics.
  securePort: 10259

visibility:
  # Unless it is set, a new install takes 10250, which private GKE and EKS control planes reach, and an upgrade
  # keeps the port that it has. Set it where Helm cannot read the cluster, as under `helm template` or Argo CD.
  # port: 10250

  # Registers the visibility API with the API server, for `kubectl get gangs`.
  # While no replica is ready, it delays the deletion of namespaces.
  apiService: true

admission:
  # Lets only the scheduler write muster.dev/admitted-queue, admitted-pool, admitted-protected and backfill-until.
  protectAnnotations:
    enabled: true
    # Other users who may, such as the one that restores backups.
    exemptUsers: []
  # Refuses GPU pods that would not go through Muster, and so would escape their queue's limit.
  requireMuster:
    enabled: false
    # A trailing * matches any rest of the name.
    resources: [nvidia.com/gpu, nvidia.com/gpu.*, nvidia.com/mig-*, amd.com/gpu, deviceclass.resource.kubernetes.io/gpu*]
    exemptNamespaces: [kube-system]
  # Refuses a muster.dev/user that is not the name of whoever creates the object, and any later change to it.
  verifyUser:
    enabled: false
    # Those who submit for others or copy the annotation, such as pipelines and operators. Kubernetes' own controllers always may.
    exemptUsers: []
    exemptGroups: []
    # The kinds of these are checked beside Kubernetes' own.
    apiGroups:
      - argoproj.io
      - jobset.x-k8s.io
      - kubeflow.org
      - leaderworkerset.x-k8s.io
      - ray.io
      - scheduling.x-k8s.io
      - sparkoperator.k8s.io
      - trainer.kubeflow.org

rbac:
  # Lets whoever has the built-in role view, edit or admin in a namespace see its gangs.
  aggregateToView: true

# Keeps the scheduler's requests apart from other workloads' in the API server's priority and fairness.
flowControl:
  enabled: true
  # The nominalConcurrencyShares of the scheduler's priority level.
  shares: 40

podDisruptionBudget:
  enabled: true

priorityClassName: system-cluster-critical
resources:
  requests:
    cpu: 500m
    memory: 512Mi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
env: []
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Replaces the default, which prefers to put the replicas on different nodes.
affinity: {}
