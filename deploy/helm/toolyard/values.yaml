image:
  # Required. No image is published, so build the Dockerfile and push it to a registry of yours.
  repository: ""
  # The chart's appVersion unless given.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 2

database:
  # Required. A Secret that holds a postgres:// URL.
  existingSecret: ""
  key: url

apiKey:
  # Turn it off only if the config has an `auth` section of its own.
  enabled: true
  # A Secret that holds a key with every scope.
  existingSecret: ""
  key: api-key

# The text of toolyard.yaml: --set-file config=toolyard.yaml
# It is not a map, because Helm would sort its keys and read `no` as false.
config: ""
# The files beside it, such as includes and scripts: their text by name.
configFiles: {}
# In place of both: a ConfigMap with the key toolyard.yaml.
existingConfigMap: ""

# Secrets to mount, for the config's ${file:/run/secrets/SECRET/KEY}.
secretFiles: []
# For the config's ${NAME}, as in a container's spec.
env: []
envFrom: []

# /data, which all replicas share. Without it each pod has an empty folder of its own.
persistence:
  enabled: true
  # A ReadWriteMany claim. One is made unless given.
  existingClaim: ""
  storageClass: ""
  size: 10Gi

# How long a stopping pod still serves, while balancers stop sending to it.
drainDelaySeconds: 15
# That delay, and then your slowest batch.
terminationGracePeriodSeconds: 75

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

resources:
  requests: {cpu: 100m, memory: 256Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
