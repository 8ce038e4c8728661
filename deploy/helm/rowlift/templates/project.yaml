{{- range $folder := list "pipelines" "tasks" "plans" }}
{{- $given := get $.Values $folder }}
{{- if and $given.files $given.configMap }}
{{- fail (printf "%s has both files and a configMap; keep one" $folder) }}
{{- else if $given.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rowlift.name" $ }}-{{ $folder }}
  labels: {{- include "rowlift.labels" $ | nindent 4 }}
data: {{- toYaml $given.files | nindent 2 }}
{{- end }}
{{- end }}
{{- if and .Values.secrets.values .Values.secrets.existingSecret }}
{{- fail "secrets has both values and an existingSecret; keep one" }}
{{- else if .Values.secrets.values }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rowlift.name" . }}
  labels: {{- include "rowlift.labels" . | nindent 4 }}
stringData:
  {{- range $key, $value := .Values.secrets.values }}
  {{- if not (kindIs "string" $value) }}
  {{- fail (printf "the secret %s is not text; put it in quotes, or use --set-string" $key) }}
  {{- end }}
  {{ $key | quote }}: {{ $value | quote }}
  {{- end }}
{{- end }}
{{- if not .Values.persistence.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "rowlift.name" . }}
  labels: {{- include "rowlift.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.persistence.size | quote }}}
{{- end }}
