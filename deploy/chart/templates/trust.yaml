apiVersion: v1
kind: ConfigMap
metadata:
  name: vmferry-trust
  namespace: {{ quote .Release.Namespace }}
data:
  {{- range $name, $pem := dict "forklift.inventoryCA" .Values.forklift.inventoryCA "cdi.uploadProxyCA" .Values.cdi.uploadProxyCA "temporal.tls.ca" .Values.temporal.tls.ca }}
  {{- if contains "PRIVATE KEY" $pem }}
  {{- fail (printf "%s holds a private key. Give only the CA's certificate." $name) }}
  {{- else if and $pem (not (contains "-----BEGIN CERTIFICATE-----" $pem)) }}
  {{- fail (printf "%s is not a certificate in PEM form. Pass the file with --set-file %s=FILE, and not in base64." $name $name) }}
  {{- end }}
  {{ $name }}: {{ trimPrefix "\ufeff" $pem | quote }}
  {{- end }}
