{{- if .Values.metrics.serviceMonitor.enabled -}}
{{- $labels := include "porpoise.labels" . | fromYaml -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "porpoise.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $labels .Values.metrics.serviceMonitor.labels | toJson }}
spec:
  # The job is then `porpoise`, as the example alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{ pick $labels "app.kubernetes.io/name" "app.kubernetes.io/instance" | toJson }}
  endpoints:
    - port: api
      scheme: {{ include "porpoise.scheme" . }}
      interval: {{ toJson .Values.metrics.serviceMonitor.interval }}
      authorization:
        credentials: { name: {{ toJson .Values.secretName }}, key: metrics-token }
      {{- if .Values.tls.secretName }}
      tlsConfig:
        serverName: {{ include "porpoise.host" . | quote }}
        {{- with .Values.tls.caKey }}
        ca: { secret: { name: {{ toJson $.Values.tls.secretName }}, key: {{ toJson . }} } }
        {{- end }}
      {{- end }}
{{- end }}
