apiVersion: v1
data:
  app.json: '{"formatVersion":1,"name":"crm","waveId":"wave-01-2027-03-06","waveName":"wave-01","members":[{"id":"import-prod-vm-42","key":"d312ddf1a2","record":"record-6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22-vm-42","vm":"crm-db","tier":1,"ready":2,"until":"2027-03-06T22:12:00Z","left":1,"reached":["shut
    down","be handed off","commit","be verified","halt","run again","lose its source"]},{"id":"import-prod-vm-43","key":"7e240de74f","record":"record-6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22-vm-43","vm":"crm-cache","tier":0}],"begun":true,"down":true,"abort":{"vm":"crm-cache","code":"TransferFailed"},"committedAt":"2027-03-06T22:13:00Z","rollback":{"by":"bob","ticket":"INC-7","reason":"slow
    queries","app":"crm","vm":"crm-db","at":"2027-03-06T22:30:00Z","expires":"1h"}}'
kind: ConfigMap
metadata:
  labels:
    vmferry.io/shared: app
  name: app-3f9a1c07be
