{{- $labels := .Values.metrics.seriesLabels | default (dict "namespace" .Release.Namespace "service" (include "porpoise.name" .)) }}
{{- $matchers := list }}
{{- range $label, $value := $labels }}
{{- $matchers = append $matchers (printf "%s=%s" $label (toJson $value)) }}
{{- end }}
{{- $install := join "," $matchers }}

{{- range $name, $pool := include "porpoise.pools" . | fromJson }}
{{- $scaling := $pool.autoscaling }}
{{- if $scaling.enabled }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail (printf "workers.%s.autoscaling.minReplicas is over its maxReplicas" $name) }}
{{- end }}
{{- /* The query knows a pool's workers by their pods' names, which Kubernetes cuts if they are too long. */}}
{{- if gt (len $pool.deployment) 46 }}
{{- fail (printf "with autoscaling, the name %s can have at most 46 characters: shorten the pool's, or set fullnameOverride" $pool.deployment) }}
{{- end }}
{{- $groups := list }}
{{- range $pool.groups }}
{{- $groups = append $groups (regexQuoteMeta .) }}
{{- end }}
{{- /*
Running tasks count, or a pool would shrink as soon as it had taken its queue. Every gateway gives the same gauges, hence `max`.
While none gives any, the result is empty and not 0, and KEDA leaves the pool as it is.
*/}}
{{- $queued := printf "sum(max by (project, group) (porpoise_queue_depth{%s,group=~%s}))" $install (join "|" $groups | toJson) }}
{{- $running := printf "sum(max by (cicd_worker_id) (porpoise_worker_running{%s,cicd_worker_name=~\"%s-[a-z0-9]+-[a-z0-9]+\"}))" $install $pool.deployment }}
{{- $query := printf "((%s or vector(0)) + (%s or vector(0))) and on () porpoise_workers{%s}" $queued $running $install }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "porpoise.metadata" (list $ $pool.deployment) | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ $pool.deployment | quote }} }
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required (printf "workers.%s.autoscaling needs metrics.prometheusUrl" $name) $.Values.metrics.prometheusUrl | toJson }}
        query: {{ toJson $query }}
        threshold: {{ $scaling.tasksPerWorker | default $pool.slots | int | quote }}
        ignoreNullValues: "false"
{{- end }}
{{- end }}
