image:
  # Build it from the Dockerfile, and push it to a registry of your own.
  repository: rowlift
  tag: "" # The chart's appVersion by default.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Each folder of the project comes from a ConfigMap: `files` by name, or an existing `configMap`.
# The server picks up changes without a restart.
pipelines: {files: {}, configMap: ""}
tasks: {files: {}, configMap: ""}
plans: {files: {}, configMap: ""}

# What is at /opt/app/custom. With neither of these, it is what the image has there.
plugins:
  # Any volume source, such as {persistentVolumeClaim: {claimName: custom-transformers}}.
  volume: {}
  # A container that fills /custom before rowlift starts: its image, command and so on.
  initContainer: {}

# Each key is a secret that pipelines name as $KEY. ROWLIFT_TOKEN is the admin token; without it,
# one is made at the first start.
secrets:
  values: {}
  existingSecret: ""

# The server's settings, such as ROWLIFT_RETENTION: 30d.
env: {}
# More variables, such as a cloud's keys: [{secretRef: {name: aws-keys}}].
envFrom: []

# An existing service account, and the labels and annotations that a cloud's workload identity
# asks for. With one, the pod needs no keys.
serviceAccountName: ""
podLabels: {}
podAnnotations: {}

# The names that an ingress serves it by. Those of its Service are allowed already.
allowHosts: []

service: {type: ClusterIP, port: 9898}

# Holds the store, so accepted messages are as safe as this volume. SQLite needs a block volume,
# not NFS. It is kept when the release is removed.
persistence:
  size: 10Gi
  storageClass: ""
  existingClaim: ""

# With `args`, such as [generate, plans/accounts.yaml], a Job runs in place of the server.
job:
  args: []

resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []
