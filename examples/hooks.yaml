# A hook and a webhook, for `kubectl apply -n vmferry`. docs/hooks.md explains both.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook-drain
  labels: {vmferry.io/hook: drain}
data:
  job.yaml: |
    apiVersion: batch/v1
    kind: Job
    spec:
      activeDeadlineSeconds: 120
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: drain
              image: busybox
              command: [sh, -c, 'echo "Taking $VMFERRY_VM_NAME out of the load balancer"']
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Secret
metadata:
  name: webhook-ops
  labels: {vmferry.io/webhook: ops}
stringData:
  url: https://receiver.example.com/vmferry
  secret: change-me
