{{- define "rowlift.name" -}}
{{- (contains "rowlift" .Release.Name | ternary .Release.Name (printf "%s-rowlift" .Release.Name)) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "rowlift.labels" -}}
app.kubernetes.io/name: rowlift
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rowlift.unprivileged" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}
