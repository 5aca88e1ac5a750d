{{- range $name, $pool := include "porpoise.pools" . | fromJson }}
{{- include "porpoise.refuseOwned" (dict "where" (print "workers." $name) "env" $pool.env "owned" (dict
  "PORPOISE_TOKEN" "tokenKey" "PORPOISE_GROUP" "groups" "PORPOISE_EXCLUSIVE" "groups" "PORPOISE_SLOTS" "slots"
  "PORPOISE_DRAIN_GRACE" "drainSeconds" "PORPOISE_KILL_GRACE" "killSeconds" "PORPOISE_NAME" "the pool's name")) }}
{{- $env := dict
  "PORPOISE_URL" (printf "%s://%s:%d" (include "porpoise.scheme" $) (include "porpoise.host" $) (int $.Values.service.port))
  "PORPOISE_TOKEN" (include "porpoise.secret" (list $ $pool.tokenKey) | fromJson)
  "PORPOISE_GROUP" (join "," $pool.groups)
  "PORPOISE_EXCLUSIVE" "true"
  "PORPOISE_SLOTS" $pool.slots
  "PORPOISE_DRAIN_GRACE" (printf "%ds" (int $pool.drainSeconds))
  "PORPOISE_KILL_GRACE" (printf "%ds" (int $pool.killSeconds)) }}
{{- $trusts := and $.Values.tls.secretName $.Values.tls.caKey }}
{{- if $trusts }}
{{- $_ := set $env "PORPOISE_CA_CERT" "/etc/porpoise/tls/ca.crt" }}
{{- end }}
{{- $selector := mergeOverwrite (include "porpoise.gatewaySelector" $ | fromYaml) (dict "app.kubernetes.io/component" "worker" "porpoise/pool" $name) }}
{{- $shared := dict "root" $ "part" $pool "selector" (toJson $selector) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "porpoise.metadata" (list $ $pool.deployment) | nindent 2 }}
spec:
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ int $pool.replicas }}
  {{- end }}
  # A worker has no port to probe. One that is refused exits, and within this time that holds up the rollout.
  minReadySeconds: 10
  {{- with $pool.strategy }}
  strategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{ $shared.selector }}
  template:
    metadata:
      {{- include "porpoise.podMetadata" $shared | nindent 6 }}
    spec:
      # With time to send the last logs and results.
      terminationGracePeriodSeconds: {{ add $pool.drainSeconds $pool.killSeconds 25 }}
      {{- include "porpoise.podSpec" $shared | nindent 6 }}
        {{- if $trusts }}
        # Only the certificate: tasks can read whatever is mounted.
        - name: tls
          secret: { secretName: {{ toJson $.Values.tls.secretName }}, items: [{ key: {{ toJson $.Values.tls.caKey }}, path: ca.crt }] }
        {{- end }}
      containers:
        - name: worker
          args: [worker]
          {{- include "porpoise.container" $shared | nindent 10 }}
            {{- if $trusts }}
            - { name: tls, mountPath: /etc/porpoise/tls, readOnly: true }
            {{- end }}
          env:
            {{- include "porpoise.env" (mergeOverwrite $env ($pool.env | default dict)) | trim | nindent 12 }}
{{- end }}
