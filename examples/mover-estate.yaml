# A lab with no Forklift, whose guests write while the engine mover copies them. It needs nbdkit. docs/contributing/lab.md describes each field.
forklift: false
vms:
  - name: db-01
    writes: {mibPerSecond: 1}
    disks: [{sizeMiB: 16}, {sizeMiB: 64, fill: half}]
  - name: untracked-01
    cbt: false
    writes: {mibPerSecond: 0.25}
  - name: lies-01
    fault: tracking-lies
    writes: {mibPerSecond: 0.25}
  - name: resets-01
    fault: tracking-resets
    writes: {mibPerSecond: 0.25}
