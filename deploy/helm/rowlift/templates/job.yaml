{{- if .Values.job.args }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "rowlift.name" . }}-{{ .Release.Revision }}
  labels: {{- include "rowlift.labels" . | nindent 4 }}
spec:
  # A second run could deliver or append again.
  backoffLimit: 0
  template: {{- include "rowlift.pod" . | nindent 4 }}
{{- end }}
