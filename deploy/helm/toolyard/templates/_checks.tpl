{{/* What the schema cannot say, or would say obscurely. */}}
{{- define "toolyard.checks" -}}
{{- with .Values }}
{{- if not .image.repository }}
  {{- fail "Set image.repository. No image is published, so build the Dockerfile and push it to a registry of yours." }}
{{- end }}
{{- if not .database.existingSecret }}
  {{- fail "Set database.existingSecret to a Secret that holds the URL of your Postgres." }}
{{- end }}
{{- if and .apiKey.enabled (not .apiKey.existingSecret) }}
  {{- fail "Set apiKey.existingSecret, or apiKey.enabled=false if the config has its own `auth`." }}
{{- end }}
{{- if not (or .config .existingConfigMap) }}
  {{- fail "Give a config: --set-file config=toolyard.yaml, or existingConfigMap." }}
{{- end }}
{{- if and .existingConfigMap (or .config .configFiles) }}
  {{- fail "existingConfigMap takes the place of config and configFiles. Give one or the other." }}
{{- end }}
{{- if hasKey (.configFiles | default dict) "toolyard.yaml" }}
  {{- fail "Give toolyard.yaml as config, and not in configFiles." }}
{{- end }}
{{- if le (int .terminationGracePeriodSeconds) (int .drainDelaySeconds) }}
  {{- fail "terminationGracePeriodSeconds must be more than drainDelaySeconds, or running batches are killed." }}
{{- end }}
{{- if and .persistence.existingClaim (not .persistence.enabled) }}
  {{- fail "persistence.existingClaim needs persistence.enabled." }}
{{- end }}
{{- if and .ingress.enabled (not .ingress.host) }}
  {{- fail "Set ingress.host." }}
{{- end }}
{{- $own := list "DATABASE_URL" "TOOLYARD_API_KEY" "TOOLYARD_CONFIG" "TOOLYARD_DATA" "TOOLYARD_DRAIN_DELAY" "TOOLYARD_LISTEN" }}
{{- range .env }}
  {{- if has .name $own }}
    {{- fail (printf "The chart sets %s itself, so take it out of env." .name) }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
