{{- define "vmferry.allowed" -}}
{{ join "|" .Values.allowedNamespaces | replace "*" ".*" }}
{{- end }}

{{- define "vmferry.staging" -}}
{{- $name := .Values.stagingNamespace | default (printf "%s-staging" .Release.Namespace) }}
{{- if eq $name .Release.Namespace }}
{{- fail (printf "stagingNamespace is %s, the release's own namespace, which holds the vCenter logins. Give it another name." $name) }}
{{- else if or (hasPrefix "tenant-" $name) (regexMatch (printf "^(%s)$" (include "vmferry.allowed" .)) $name | and (not (has "*" .Values.allowedNamespaces))) }}
{{- fail (printf "The staging namespace %s has a tenant's name: it begins with tenant- or matches allowedNamespaces. It holds copies of the vCenter password, so set stagingNamespace to another name." $name) }}
{{- else if gt (len $name) 63 }}
{{- fail (printf "The staging namespace %s has a name of over 63 characters. Set stagingNamespace to a shorter one." $name) }}
{{- end }}
{{- $name }}
{{- end }}

{{- /* Helm refuses to install over a namespace that an administrator or a worker has made, so that one is used as it is. */}}
{{- define "vmferry.makesStaging" -}}
{{- $found := lookup "v1" "Namespace" "" (include "vmferry.staging" .) }}
{{- if or (not $found) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name) }}true{{ end }}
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
