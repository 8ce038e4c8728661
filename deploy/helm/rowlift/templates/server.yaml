{{- if not .Values.job.args }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rowlift.name" . }}
  labels: {{- include "rowlift.labels" . | nindent 4 }}
spec:
  # A store has one server, so the old pod ends before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "rowlift.labels" . | nindent 6 }}
  template: {{- include "rowlift.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rowlift.name" . }}
  labels: {{- include "rowlift.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "rowlift.labels" . | nindent 4 }}
  ports: [{name: http, port: {{ .Values.service.port }}, targetPort: http}]
{{- end }}
