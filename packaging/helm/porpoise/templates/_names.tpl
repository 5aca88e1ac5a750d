{{- define "porpoise.name" -}}
{{- $name := .Values.fullnameOverride | default (contains "porpoise" .Release.Name | ternary .Release.Name (print .Release.Name "-porpoise")) -}}
{{- /* It names a Service, and with -gateway a StatefulSet, which makes no pod if its name has over 52 characters. */ -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,42}[a-z0-9])?$" $name) -}}
{{- fail (printf "set fullnameOverride: the name %q must begin with a letter, and have at most 44 of a-z, 0-9 and -" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "porpoise.host" -}}
{{ include "porpoise.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "porpoise.scheme" -}}
{{ if .Values.tls.secretName }}https{{ else }}http{{ end }}
{{- end -}}

{{- define "porpoise.labels" -}}
app.kubernetes.io/name: porpoise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- /* The labels of the gateway's pods. They hold no version, so that only a change to a pod replaces it. */ -}}
{{- define "porpoise.gatewaySelector" -}}
app.kubernetes.io/name: porpoise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: gateway
{{- end -}}

{{- /* Takes the root and an object's name. */ -}}
{{- define "porpoise.metadata" -}}
name: {{ index . 1 | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "porpoise.labels" (first .) | nindent 2 }}
{{- end -}}
