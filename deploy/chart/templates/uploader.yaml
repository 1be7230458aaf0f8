# What `vmferry upload` needs of its user's own kubeconfig. Nobody has it until you bind it: see docs/install.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vmferry-uploader
  namespace: {{ include "vmferry.staging" . | quote }}
rules:
  - {apiGroups: [upload.cdi.kubevirt.io], resources: [uploadtokenrequests], verbs: [create]}
  # Whether a disk waits for its bytes, and if not, why.
  - {apiGroups: [cdi.kubevirt.io], resources: [datavolumes], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
