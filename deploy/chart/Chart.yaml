apiVersion: v2
name: vmferry
description: Imports vSphere VMs into Cozystack, each by a durable Temporal workflow
type: application
version: 0.1.0
appVersion: 0.1.0
# The worker's rights are fenced by a ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
