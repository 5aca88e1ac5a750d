# docs/containers.md is the manual.

image:
  # Required: where you have pushed what packaging/image/build.sh makes.
  repository: ""
  # The chart's appVersion if empty. It may end in @sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required: a Secret of yours with the keys admin-token, secret-key and worker-token.
secretName: ""

# The Service's name, and the start of all others. By default the release's, with -porpoise unless it has that word.
fullnameOverride: ""

# The embedded store's volume, which outlives the release. It is not used with FoundationDB.
persistence:
  size: 20Gi
  # The cluster's default if null.
  storageClass: null
  existingClaim: ""

foundationdb:
  # The ConfigMap that holds the cluster file. With it, gateways have no volume, and there may be several.
  configMap: ""
  key: cluster-file

tls:
  # A Secret with tls.crt and tls.key, for the name SERVICE.NAMESPACE.svc. Without it, the gateway serves plain HTTP.
  secretName: ""
  # Its key with the certificates that workers trust. Empty for the image's own roots.
  caKey: ca.crt

service:
  type: ClusterIP
  port: 7470
  annotations: {}

# The pages and the API, webhooks included. It exists if it has a host.
ingress:
  host: ""
  className: ""
  tlsSecretName: ""
  annotations: {}

# Webhooks and nothing else, for a host that is open to their senders.
hooksIngress:
  host: ""
  className: ""
  tlsSecretName: ""
  annotations: {}

metrics:
  # For the Prometheus operator. It needs the key metrics-token in the Secret.
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  # The Prometheus that KEDA asks, for pools with autoscaling.
  prometheusUrl: ""
  # The labels of this install's series there. By default the namespace and service that the ServiceMonitor gives them.
  seriesLabels: {}

# The gateway and each pool also take: image, envFrom, volumes, volumeMounts, podLabels, podAnnotations, nodeSelector,
# tolerations, affinity, topologySpreadConstraints, priorityClassName, runtimeClassName, serviceAccountName,
# automountServiceAccountToken, and podSecurityContext and securityContext in place of those below.
gateway:
  # 1 on the embedded store and 2 on FoundationDB if null.
  replicas: null
  # "[::]" in a cluster with IPv6.
  bind: 0.0.0.0
  # Any flag's variable. A value is text, or what Kubernetes takes as valueFrom: { secretKeyRef: { name: N, key: K } }.
  env: {}
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }

# The pools by name, each with what it changes of workerDefaults.
workers:
  default: {}

workerDefaults:
  replicas: 1
  # The groups that it serves, and no others. The pool's name if empty.
  groups: []
  slots: 8
  # How long a pod that is told to stop lets its tasks go on, and then how long they have from SIGTERM to SIGKILL.
  drainSeconds: 3600
  killSeconds: 5
  # The key of its token in the Secret.
  tokenKey: worker-token
  # True for a token from `porpoise token create`, which the gateway need not be given.
  storedToken: false
  env:
    # Tasks go on through half of this without a gateway, as while its volume moves to another node.
    PORPOISE_LEASE: 3m
    # A pod sees the load average of its whole node.
    PORPOISE_MAX_LOAD: inf
    PORPOISE_WARM_MEMORY: 512MiB
  resources:
    requests: { cpu: 500m, memory: 2Gi }
    limits: { cpu: 2, memory: 2Gi }
  # The Deployment's.
  strategy: {}
  # With KEDA, in place of replicas.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    # Queued and running tasks for each pod. The slots if null.
    tasksPerWorker: null

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 7470
  runAsGroup: 7470
  fsGroup: 7470
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
