{{- $name := include "porpoise.name" . -}}
{{- $shared := dict "root" . "part" .Values.gateway "selector" (include "porpoise.gatewaySelector" .) -}}
{{- $fdb := .Values.foundationdb.configMap -}}
{{- $replicas := kindIs "invalid" .Values.gateway.replicas | ternary (empty $fdb | ternary 1 2) .Values.gateway.replicas | int -}}
{{- if and (not $fdb) (gt $replicas 1) -}}
{{- fail "gateway.replicas is over 1, and only one gateway can use the embedded store: set foundationdb.configMap" -}}
{{- end -}}
{{- $scheme := include "porpoise.scheme" . | upper -}}
apiVersion: apps/v1
kind: {{ if $fdb }}Deployment{{ else }}StatefulSet{{ end }}
metadata:
  {{- include "porpoise.metadata" (list . (print $name "-gateway")) | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  {{- if $fdb }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  {{- else }}
  # Unlike a Deployment, a StatefulSet never starts a pod before the last one has gone.
  serviceName: {{ $name | quote }}
  # Under the default policy, no upgrade or rollback replaces a pod that never became ready.
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels:
      {{- $shared.selector | nindent 6 }}
  template:
    metadata:
      {{- include "porpoise.podMetadata" $shared | nindent 6 }}
    spec:
      {{- include "porpoise.podSpec" $shared | nindent 6 }}
        {{- if $fdb }}
        - { name: fdb, emptyDir: {} }
        - name: fdb-config
          configMap: { name: {{ toJson $fdb }}, items: [{ key: {{ toJson .Values.foundationdb.key }}, path: fdb.cluster }] }
        {{- else }}
        - name: data
          persistentVolumeClaim: { claimName: {{ .Values.persistence.existingClaim | default (print $name "-data") | toJson }} }
        {{- end }}
        {{- with .Values.tls.secretName }}
        - { name: tls, secret: { secretName: {{ toJson . }} } }
        {{- end }}
      {{- if $fdb }}
      # FoundationDB's client rewrites the cluster file when the coordinators change, and a ConfigMap is read-only.
      initContainers:
        - name: cluster-file
          command: [cp, /etc/foundationdb/fdb.cluster, /var/lib/foundationdb/fdb.cluster]
          {{- include "porpoise.container" $shared | nindent 10 }}
            - { name: fdb, mountPath: /var/lib/foundationdb }
            - { name: fdb-config, mountPath: /etc/foundationdb, readOnly: true }
      {{- end }}
      containers:
        - name: gateway
          args: [gateway]
          {{- include "porpoise.container" $shared | nindent 10 }}
            {{- if $fdb }}
            - { name: fdb, mountPath: /var/lib/foundationdb }
            {{- else }}
            - { name: data, mountPath: /var/lib/porpoise }
            {{- end }}
            {{- if .Values.tls.secretName }}
            - { name: tls, mountPath: /etc/porpoise/tls, readOnly: true }
            {{- end }}
          env:
            {{- include "porpoise.gatewayEnv" . | trim | nindent 12 }}
          ports:
            - { name: api, containerPort: 7470 }
            {{- if .Values.hooksIngress.host }}
            - { name: hooks, containerPort: 7471 }
            {{- end }}
          # A migration comes before the first answer, and gets an hour.
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          # The only gateway stays in the Service when its disk is full, since it can still be read and backed up.
          readinessProbe:
            httpGet: { path: {{ if $fdb }}/readyz{{ else }}/healthz{{ end }}, port: api, scheme: {{ $scheme }} }
            timeoutSeconds: 8
          {{- if $fdb }}
          # It serves on until the nodes have stopped sending it new connections.
          lifecycle: { preStop: { exec: { command: [sleep, "5"] } } }
          {{- end }}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "porpoise.metadata" (list . (print $name "-gateway")) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- $shared.selector | nindent 6 }}
{{- end }}
