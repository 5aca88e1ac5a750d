{{- $name := include "porpoise.name" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "porpoise.metadata" (list . $name) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "porpoise.gatewaySelector" . | nindent 4 }}
  ports:
    - { name: api, port: {{ int .Values.service.port }}, targetPort: api }
{{- if .Values.hooksIngress.host }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "porpoise.metadata" (list . (print $name "-hooks")) | nindent 2 }}
spec:
  selector:
    {{- include "porpoise.gatewaySelector" . | nindent 4 }}
  ports:
    - { name: hooks, port: 7471, targetPort: hooks }
{{- end }}
