{{- range $port, $ingress := dict "api" .Values.ingress "hooks" .Values.hooksIngress }}
{{- if $ingress.host }}
{{- $service := print (include "porpoise.name" $) (eq $port "hooks" | ternary "-hooks" "") }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "porpoise.metadata" (list $ $service) | nindent 2 }}
  {{- with $ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ toJson . }}
  {{- end }}
  {{- with $ingress.tlsSecretName }}
  tls: [{ hosts: [{{ toJson $ingress.host }}], secretName: {{ toJson . }} }]
  {{- end }}
  rules:
    - host: {{ toJson $ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ $service | quote }}, port: { name: {{ $port }} } } }
{{- end }}
{{- end }}
