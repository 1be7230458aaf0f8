# The VMs of `make demo`. docs/contributing/lab.md lists every field.
delay: 200ms
vms:
  - name: web-01
    folder: prod/web
    firmware: efi
    cpus: 4
    coresPerSocket: 2
    memoryMiB: 4096
    disks: [{sizeMiB: 32}, {sizeMiB: 64}]
    copyTime: 6s
    ports: [8080]
  - name: db-01
    folder: prod/db
    guestId: rhel9_64Guest
    firmware: efi
    secureBoot: true
    cpus: 8
    coresPerSocket: 4
    memoryMiB: 16384
    networks: [VM Network, Storage]
    disks: [{sizeMiB: 32}, {sizeMiB: 96, controller: scsi1}]
    copyTime: 10s
    ports: [5432]
  - name: Ledger (Prod)
    guestId: windows2019srvNext_64Guest
    firmware: efi
    secureBoot: true
    tpm: true
    memoryMiB: 8192
  - name: flaky-01
    fault: transfer-fails
  # The VMs of wave.yaml.
  - {name: ldap-01, folder: prod/directory, host: esx-2, copyTime: 3s}
  - {name: crm-db, folder: prod/crm, host: esx-2, disks: [{sizeMiB: 16}, {sizeMiB: 32}], copyTime: 8s, ports: [5432]}
  - {name: crm-app-1, folder: prod/crm, copyTime: 4s}
  - {name: crm-app-2, folder: prod/crm, host: esx-2, copyTime: 4s}
  - {name: build-01, folder: ci, copyTime: 6s}
  - {name: Build Agent 02, folder: ci}
