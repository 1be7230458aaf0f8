# The lab of docs/walkthrough.md. The folder rvtools is a made-up export of it.
networkMap: {}
forklift: false
vms:
  - name: ldap-01
    folder: prod/directory
    nics: [{network: Servers, vlan: 77, addresses: [192.168.77.10/24]}]
    ports: [1389]
  - name: wiki-01
    folder: prod/wiki
    nics: [{network: Servers, vlan: 77, addresses: [192.168.77.11/24]}]
    disks: [{sizeMiB: 8}, {sizeMiB: 16, rdm: true}]
  - name: crm-db
    folder: prod/crm
    nics: [{network: Servers, vlan: 77, addresses: [192.168.77.20/24]}]
    disks: [{sizeMiB: 8}, {sizeMiB: 16}]
    ports: [5432]
  - name: crm-web
    folder: prod/crm
    nics: [{network: Servers, vlan: 77, addresses: [192.168.77.21/24]}]
    ports: [8080]
    fault: first-target-hangs
