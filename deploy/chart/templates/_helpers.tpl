{{- define "vmferry.allowed" -}}
{{ join "|" .Values.allowedNamespaces | replace "*" ".*" }}
{{- end }}

{{- define "vmferry.selector" -}}
app.kubernetes.io/name: vmferry
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- /* What the restricted Pod Security Standard asks of a pod, and of a container. */}}
{{- define "vmferry.pod" -}}
# A Service's variables would pass for settings, which also begin with VMFERRY_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{- define "vmferry.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "vmferry.tls" -}}
{{- with .Values.temporal }}{{ if or .apiKeySecret .tls.enabled .tls.clientSecret .tls.ca .tls.serverName }}true{{ end }}{{ end }}
{{- end }}
