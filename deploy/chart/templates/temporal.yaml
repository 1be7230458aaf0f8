{{- if not .Values.temporal.address }}
{{- if include "vmferry.tls" . }}
{{- fail "temporal.tls or temporal.apiKeySecret is set, and temporal.address is empty. Give your Temporal's HOST:PORT: the one for evaluation has no TLS and no login." }}
{{- end }}
{{- $evaluation := .Values.temporal.evaluation }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vmferry-temporal
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "vmferry.selector" "evaluation-temporal" | nindent 4 }}
  annotations:
    kubernetes.io/description: For evaluation only. One node, SQLite, no login and no backup.
spec:
  serviceName: vmferry-temporal
  replicas: 1
  selector:
    matchLabels: {{- include "vmferry.selector" "evaluation-temporal" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vmferry.selector" "evaluation-temporal" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "vmferry.pod" . | nindent 6 }}
      containers:
        - name: temporal
          image: {{ quote $evaluation.image }}
          command: [temporal, server, start-dev]
          args:
            - --ip=0.0.0.0
            - --port=7233
            - --ui-port=8233
            - {{ print "--namespace=" .Values.temporal.namespace | quote }}
            - --db-filename=/data/temporal.db
            - --sqlite-pragma=journal_mode=WAL
          env:
            - {name: HOME, value: /tmp}
            - {name: TEMPORAL_VERSION_CHECK_DISABLED, value: "1"}
          ports: [{name: grpc, containerPort: 7233}, {name: ui, containerPort: 8233}]
          readinessProbe:
            tcpSocket: {port: grpc}
          resources: {{ toJson $evaluation.resources }}
          {{- include "vmferry.container" . | nindent 10 }}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ $evaluation.storage }}}
        {{- with $evaluation.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: vmferry-temporal
  namespace: {{ quote .Release.Namespace }}
spec:
  selector: {{- include "vmferry.selector" "evaluation-temporal" | nindent 4 }}
  ports: [{name: grpc, port: 7233}, {name: ui, port: 8233}]
---
# Whoever reaches this Temporal can stop VMs. People come in by kubectl port-forward.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vmferry-temporal
  namespace: {{ quote .Release.Namespace }}
spec:
  podSelector:
    matchLabels: {{- include "vmferry.selector" "evaluation-temporal" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7233}]
      from:
        - podSelector:
            matchLabels: {{- include "vmferry.selector" "worker" | nindent 14 }}
{{- end }}
