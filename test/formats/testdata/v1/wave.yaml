apiVersion: vmferry.io/v1
name: wave-01
source: prod
defaults:
  namespace: tenant-demo
  storageClass: local
  networks:
    DMZ: public
  checks: [agent]
cutover: auto
maxConcurrent: 8
failureBudget: 2
paused: true
batch: 25
rollbackMargin: "30m"
diskMiBPerSecond: 80
notify:
  - pager
timeZone: Europe/Berlin
windows:
  - {days: [Sat], start: "22:00", duration: "6h", timeZone: America/New_York}
  - {days: [Mon-Fri, Sunday], start: "01:00", end: "04:00"}
  - {from: "2027-04-02 20:00", to: "2027-04-04"}
freezes:
  - {from: "2027-03-26", to: "2027-03-29", timeZone: UTC}
  - {from: "2027-05-01"}
apps:
  - name: crm
    after: [directory]
    defaults:
      warm: true
    hooks:
      beforeShutdown:
        - drain
      afterStart:
        - update-dns
      afterRollback:
        - restore-dns
    tiers:
      - - crm-cache
      - - "/dc1/vm/crm-web"
  - name: directory
    tiers:
      - - ldap-01
vms:
  - {vm: vm-42, namespace: tenant-shop, name: crm-db, storageClass: replicated, warm: true, engine: forklift, cutover: "2027-03-06 22:00 Europe/Berlin", noStart: false, forceStopAfter: "10m", instanceType: u1.large, instanceProfile: rhel.9, diskBus: virtio, networks: {"VM Network": backend}, checks: [agent, "tcp:5432", "http:8080/healthz"], onVerifyFailure: rollback, hooks: {beforeShutdown: [drain], afterStart: [update-dns], afterRollback: [restore-dns]}, notify: [chat]}
  - {vm: "Build Agent 02", noStart: true, checks: [], notify: []}
