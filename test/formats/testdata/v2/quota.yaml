apiVersion: v1
data:
  quota.json: '{"formatVersion":1,"holds":[{"import":"d312ddf1a2","id":"import-prod-vm-42","record":"record-6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22-vm-42","namespace":"tenant-shop-eu","pool":"tenant-shop","demand":{"class":"replicated","disks":[42949672960,2199023255552],"launcher":{"cpus":8,"memoryMiB":32768,"tpm":true,"stateClass":"local","dedicatedCPUs":true,"isolatedEmulator":true,"hugePages":"2Mi","overcommitPercent":25}}}]}'
kind: ConfigMap
metadata:
  labels:
    vmferry.io/shared: quota
  name: quota-holds
