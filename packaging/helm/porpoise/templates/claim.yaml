{{- if not (or .Values.foundationdb.configMap .Values.persistence.existingClaim) -}}
# Not among the StatefulSet's volumeClaimTemplates, which no upgrade may change, so that the volume can grow.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "porpoise.metadata" (list . (print (include "porpoise.name" .) "-data")) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- if kindIs "string" .Values.persistence.storageClass }}
  storageClassName: {{ toJson .Values.persistence.storageClass }}
  {{- end }}
  resources:
    requests: { storage: {{ toJson .Values.persistence.size }} }
{{- end }}
