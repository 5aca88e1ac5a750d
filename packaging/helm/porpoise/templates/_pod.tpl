{{- /*
What the pods of gateways and workers share. Each takes a dict of `root`, and `part`: the gateway's values or a pool's.
Users' values are written as JSON, in which no text can be taken for YAML.
*/ -}}

{{- /* Also takes `selector`, which wins over the user's labels. */ -}}
{{- define "porpoise.podMetadata" -}}
labels: {{ merge (fromYaml .selector) (.part.podLabels | default dict) | toJson }}
{{- with .part.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end -}}

{{- /* It ends in the list of volumes, for the caller to go on with. */ -}}
{{- define "porpoise.podSpec" -}}
# The Service would otherwise set PORPOISE_PORT and others, among the variables of the flags.
enableServiceLinks: false
automountServiceAccountToken: {{ .part.automountServiceAccountToken | default false }}
securityContext: {{ .part.podSecurityContext | default .root.Values.podSecurityContext | toJson }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $key, $value := pick .part "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" "serviceAccountName" }}
{{ $key }}: {{ toJson $value }}
{{- end }}
volumes:
  {{- range .part.volumes }}
  - {{ toJson . }}
  {{- end }}
  - { name: tmp, emptyDir: {} }
  - { name: home, emptyDir: {} }
{{- end -}}

{{- /* It ends in the list of mounts, for the caller to go on with. A mount of the user's takes the place of the chart's. */ -}}
{{- define "porpoise.container" -}}
{{- $image := mergeOverwrite (deepCopy .root.Values.image) (.part.image | default dict) -}}
{{- $repository := required "set image.repository to where you have pushed the image" $image.repository -}}
image: {{ printf "%s:%s" $repository ($image.tag | default .root.Chart.AppVersion) | toJson }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ .part.securityContext | default .root.Values.securityContext | toJson }}
resources: {{ .part.resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with .part.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts:
  {{- $mounts := dict "/tmp" (dict "name" "tmp" "mountPath" "/tmp") "/home/porpoise" (dict "name" "home" "mountPath" "/home/porpoise") }}
  {{- range .part.volumeMounts }}
  {{- $_ := set $mounts .mountPath . }}
  {{- end }}
  {{- range $mounts }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{- /* Takes a map of variables. Kubernetes expands $(NAME) in a value and halves $$, so each $ is doubled. */ -}}
{{- define "porpoise.env" -}}
{{- range $name, $value := . }}
{{- if kindIs "map" $value }}
- { name: {{ toJson $name }}, valueFrom: {{ toJson $value }} }
{{- else if not (kindIs "invalid" $value) }}
- { name: {{ toJson $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | toJson }} }
{{- end }}
{{- end }}
{{- end -}}

{{- /* Takes the root and a key of its Secret, and gives the JSON of a value for porpoise.env. */ -}}
{{- define "porpoise.secret" -}}
{{- $name := required "set secretName to a Secret with the keys admin-token, secret-key and worker-token" (first .).Values.secretName -}}
{{- dict "secretKeyRef" (dict "name" $name "key" (index . 1)) | toJson -}}
{{- end -}}

{{- /* Takes `where` a map of variables is, that map as `env`, and as `owned` the value that sets each of the chart's own. */ -}}
{{- define "porpoise.refuseOwned" -}}
{{- range $name, $source := .owned -}}
{{- if hasKey ($.env | default dict) $name -}}
{{- fail (printf "%s.env cannot set %s: use %s" $.where $name $source) -}}
{{- end -}}
{{- end -}}
{{- end -}}
