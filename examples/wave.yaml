# yaml-language-server: $schema=../internal/wave/wavefile/wave.schema.json
# A wave for the lab of `make demo`. docs/waves.md lists every field.
apiVersion: vmferry.io/v1
name: demo-wave
source: lab
defaults: {namespace: tenant-demo, storageClass: replicated}
cutover: approval
maxConcurrent: 4
failureBudget: 1
# Open all week, so that the demo runs at any hour. A real one is more like
# {days: [Sat], start: "22:00", duration: 6h, timeZone: Europe/Berlin}.
windows:
  - {days: [Mon-Sun], start: "00:00", end: "24:00", timeZone: UTC}
freezes:
  - {from: 2026-01-01, to: 2026-01-02}
apps:
  - name: crm
    after: [directory]
    defaults: {warm: true}
    tiers:                       # they start in this order, and stop in reverse
      - [{vm: crm-db, checks: ["tcp:5432"]}]
      - [crm-app-1, crm-app-2]
  - name: directory
    tiers: [[ldap-01]]
vms:                             # each on its own
  - build-01
  - {vm: Build Agent 02, name: build-02, engine: direct}
