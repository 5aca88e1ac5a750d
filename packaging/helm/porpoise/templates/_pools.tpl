{{- /* Every pool with its defaults filled in, as a JSON object by name. */ -}}
{{- define "porpoise.pools" -}}
{{- $pools := dict -}}
{{- range $name, $given := .Values.workers -}}
{{- if not (kindIs "invalid" $given) -}}
{{- $pool := mergeOverwrite (deepCopy $.Values.workerDefaults) (deepCopy $given) -}}
{{- $_ := set $pool "groups" ($pool.groups | default (list $name)) -}}
{{- $_ := set $pool "deployment" (printf "%s-worker-%s" (include "porpoise.name" $) $name) -}}
{{- if has $pool.tokenKey (list "admin-token" "secret-key" "metrics-token") -}}
{{- fail (printf "workers.%s.tokenKey cannot be %s: a pool needs a token of its own" $name $pool.tokenKey) -}}
{{- end -}}
{{- range $pool.envFrom -}}
{{- if eq (dig "secretRef" "name" "" .) $.Values.secretName -}}
{{- fail (printf "workers.%s.envFrom would give workers the admin token: name another Secret" $name) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $pools $name $pool -}}
{{- end -}}
{{- end -}}
{{- toJson $pools -}}
{{- end -}}

{{- /*
The gateway's variables for the pools' tokens. Kubernetes puts each $(NAME) into the list, so no token passes through Helm.
Pools that share a token share their groups.
*/ -}}
{{- define "porpoise.workerTokens" -}}
{{- $groups := dict -}}
{{- range include "porpoise.pools" . | fromJson -}}
{{- if not .storedToken -}}
{{- $_ := set $groups .tokenKey (concat (get $groups .tokenKey | default list) .groups | uniq) -}}
{{- end -}}
{{- end -}}
{{- $entries := list -}}
{{- range $key, $served := $groups }}
{{- $variable := printf "WORKER_TOKEN_%d" (len $entries) }}
{{- $entries = append $entries (printf "$(%s):%s" $variable (join "," $served | replace "$" "$$")) }}
- name: {{ $variable }}
  valueFrom: { secretKeyRef: { name: {{ toJson $.Values.secretName }}, key: {{ toJson $key }} } }
{{- end }}
{{- with $entries }}
- name: PORPOISE_WORKER_TOKEN
  value: {{ join ";" . | toJson }}
{{- end }}
{{- end -}}
