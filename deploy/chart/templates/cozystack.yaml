{{- /* The profile belongs to the whole cluster, so one that an administrator or another release made is left as it is. */}}
{{- $found := lookup "instancetype.kubevirt.io/v1beta1" "VirtualMachineClusterPreference" "" "windows.efi" }}
{{- $owner := printf "%s/%s" (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) }}
{{- if or (not $found) (eq $owner (printf "%s/%s" .Release.Namespace .Release.Name)) }}
{{ .Files.Get "files/windows-efi.yaml" }}
{{- end }}
