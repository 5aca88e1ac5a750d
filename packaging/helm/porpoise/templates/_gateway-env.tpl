{{- define "porpoise.gatewayEnv" -}}
{{- $gateway := .Values.gateway -}}
{{- include "porpoise.refuseOwned" (dict "where" "gateway" "env" $gateway.env "owned" (dict
  "PORPOISE_TOKEN" "secretName" "PORPOISE_SECRET_KEY" "secretName" "PORPOISE_WORKER_TOKEN" "a pool's tokenKey"
  "PORPOISE_LISTEN" "gateway.bind, or service.port" "PORPOISE_HOOKS_LISTEN" "hooksIngress"
  "PORPOISE_DATA" "persistence" "PORPOISE_FDB" "foundationdb"
  "PORPOISE_TLS_CERT" "tls" "PORPOISE_TLS_KEY" "tls" "PORPOISE_PLAINTEXT" "tls")) -}}

{{- $env := dict
  "PORPOISE_LISTEN" (print $gateway.bind ":7470")
  "PORPOISE_TOKEN" (include "porpoise.secret" (list . "admin-token") | fromJson)
  "PORPOISE_SECRET_KEY" (include "porpoise.secret" (list . "secret-key") | fromJson) -}}
{{- if .Values.foundationdb.configMap -}}
{{- $_ := set $env "PORPOISE_FDB" "/var/lib/foundationdb/fdb.cluster" -}}
{{- else -}}
{{- /* A folder in the volume, which the gateway owns and closes to others. */ -}}
{{- $_ := set $env "PORPOISE_DATA" "/var/lib/porpoise/data" -}}
{{- end -}}
{{- if .Values.tls.secretName -}}
{{- $_ := merge $env (dict "PORPOISE_TLS_CERT" "/etc/porpoise/tls/tls.crt" "PORPOISE_TLS_KEY" "/etc/porpoise/tls/tls.key") -}}
{{- else -}}
{{- $_ := set $env "PORPOISE_PLAINTEXT" "true" -}}
{{- end -}}
{{- if .Values.hooksIngress.host -}}
{{- $_ := set $env "PORPOISE_HOOKS_LISTEN" (print $gateway.bind ":7471") -}}
{{- end -}}
{{- with .Values.ingress.host -}}
{{- $_ := set $env "PORPOISE_PUBLIC_URL" (print (empty $.Values.ingress.tlsSecretName | ternary "http://" "https://") .) -}}
{{- end -}}

{{- include "porpoise.env" (mergeOverwrite $env ($gateway.env | default dict)) -}}
{{- include "porpoise.workerTokens" . -}}
{{- end -}}
