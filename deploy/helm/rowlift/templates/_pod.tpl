{{- define "rowlift.pod" -}}
{{- $name := include "rowlift.name" . -}}
{{- $secret := .Values.secrets.existingSecret | default (empty .Values.secrets.values | ternary "" $name) -}}
{{- $custom := or .Values.plugins.volume .Values.plugins.initContainer -}}
{{- $service := printf "%s.%s" $name .Release.Namespace -}}
{{- $hosts := concat (list $name $service (printf "%s.svc" $service) (printf "%s.svc.*" $service)) .Values.allowHosts -}}
{{- $settings := dict "ROWLIFT_PROJECT_ID" .Release.Name "ROWLIFT_ALLOW_HOST" (join " " $hosts) -}}
{{- $port := .Values.env.ROWLIFT_PORT | default 9898 | int -}}
{{- $scheme := empty .Values.env.ROWLIFT_TLS_CERT | ternary "HTTP" "HTTPS" -}}
{{- $health := dict "path" "/health" "port" "http" "scheme" $scheme | toJson -}}
{{- $maps := dict -}}
{{- range $folder := list "pipelines" "tasks" "plans" -}}
  {{- $given := get $.Values $folder -}}
  {{- $_ := set $maps $folder ($given.configMap | default (printf "%s-%s" $name $folder)) -}}
{{- end -}}
metadata:
  labels: {{ merge (include "rowlift.labels" . | fromYaml) .Values.podLabels | toJson }}
  annotations:
    {{- range $key, $value := .Values.podAnnotations }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
    # Loaded pipelines keep the secrets that they started with.
    checksum/secrets: {{ toJson .Values.secrets | sha256sum | quote }}
spec:
  # A Service called rowlift would otherwise set ROWLIFT_PORT to an address.
  enableServiceLinks: false
  # A cloud's workload identity mounts a token of its own, so it does not need this one.
  automountServiceAccountToken: false
  {{- with .Values.serviceAccountName }}
  serviceAccountName: {{ . | quote }}
  {{- end }}
  # Makes process 1 one that reaps what a killed worker leaves behind.
  shareProcessNamespace: true
  terminationGracePeriodSeconds: 90
  restartPolicy: {{ empty .Values.job.args | ternary "Always" "Never" }}
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    # Otherwise each start would open the owner-only store to the group.
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- with .Values.plugins.initContainer }}
  {{- $mounts := list (dict "name" "custom" "mountPath" "/custom") (dict "name" "tmp" "mountPath" "/tmp") }}
  {{- $usual := dict "name" "plugins" "volumeMounts" $mounts "securityContext" (include "rowlift.unprivileged" . | fromYaml) }}
  initContainers:
    - {{ mergeOverwrite $usual . | toJson }}
  {{- end }}
  containers:
    - name: rowlift
      image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      securityContext: {{- include "rowlift.unprivileged" . | nindent 8 }}
      resources: {{ toJson .Values.resources }}
      envFrom: {{ toJson .Values.envFrom }}
      env:
        {{- range $key, $value := mergeOverwrite $settings .Values.env }}
        - name: {{ $key | quote }}
          value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
        {{- end }}
        {{- if $secret }}
        - {name: ROWLIFT_SECRETS_DIR, value: /opt/app/secrets}
        - name: ROWLIFT_TOKEN
          valueFrom:
            secretKeyRef: {name: {{ $secret | quote }}, key: ROWLIFT_TOKEN, optional: true}
        {{- end }}
      {{- if .Values.job.args }}
      args: {{ toStrings .Values.job.args | toJson }}
      {{- else }}
      ports: [{name: http, containerPort: {{ $port }}}]
      startupProbe: {httpGet: {{ $health }}, periodSeconds: 2, failureThreshold: 150}
      readinessProbe: {httpGet: {{ $health }}, timeoutSeconds: 5}
      livenessProbe: {httpGet: {{ $health }}, timeoutSeconds: 5, failureThreshold: 6}
      {{- end }}
      volumeMounts:
        - {name: project, mountPath: /opt/app/project}
        - {name: tmp, mountPath: /tmp}
        {{- range $folder, $_ := $maps }}
        {{- if or (get $.Values $folder).files (get $.Values $folder).configMap }}
        - {name: {{ $folder }}, mountPath: /opt/app/project/{{ $folder }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- if $custom }}
        - {name: custom, mountPath: /opt/app/custom, readOnly: true}
        {{- end }}
        {{- if $secret }}
        - {name: secrets, mountPath: /opt/app/secrets, readOnly: true}
        {{- end }}
  volumes:
    - name: project
      persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
    - {name: tmp, emptyDir: {}}
    {{- range $folder, $map := $maps }}
    {{- if or (get $.Values $folder).files (get $.Values $folder).configMap }}
    - {name: {{ $folder }}, configMap: {name: {{ $map | quote }}}}
    {{- end }}
    {{- end }}
    {{- if $custom }}
    - {{ merge (dict "name" "custom") (.Values.plugins.volume | default (dict "emptyDir" dict)) | toJson }}
    {{- end }}
    {{- if $secret }}
    - {name: secrets, secret: {secretName: {{ $secret | quote }}, defaultMode: 288}}
    {{- end }}
{{- end -}}
