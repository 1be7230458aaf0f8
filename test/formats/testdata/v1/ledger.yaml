apiVersion: v1
data:
  slots.json: '{"formatVersion":1,"claims":[{"import":"d312ddf1a2","together":"app-3f9a1c07be","size":1,"slots":[{"kind":"host","name":"esx-1","amount":2},{"kind":"datastore","name":"ds-1","amount":1}],"perHost":3,"perDatastore":6,"granted":true,"holder":{"namespace":"default","workflowId":"import-prod-vm-42","firstRunId":"0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b70"},"turn":2},{"import":"7e240de74f","slots":[{"kind":"host","name":"esx-1","amount":2},{"kind":"datastore","name":"ds-1","amount":1}],"perHost":3,"perDatastore":6,"lacking":{"kind":"host","name":"esx-1"},"holder":{"namespace":"default","workflowId":"import-prod-vm-43","firstRunId":"0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b72"},"turn":1}],"samples":[{"bytes":42949672960,"seconds":412.5}]}'
kind: ConfigMap
metadata:
  labels:
    vmferry.io/shared: slots
  name: slots-6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22
