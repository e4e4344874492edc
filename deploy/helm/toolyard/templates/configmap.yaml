{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "toolyard.metadata" . | nindent 2 }}
data:
  {{- /* As JSON strings, which keep every line end and indent as it was given. */}}
  toolyard.yaml: {{ toRawJson .Values.config }}
  {{- range $name, $text := .Values.configFiles }}
  {{ quote $name }}: {{ toRawJson $text }}
  {{- end }}
{{- end }}
