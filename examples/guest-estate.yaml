# Debian guests that really boot. `make guests` builds their images, and docs/lab.md imports them.
vms:
  - name: debian-01
    boots: true
    disks: [{file: ../.lab/guests/dhcp.raw}]
  - name: debian-02
    boots: true
    firmware: efi
    secureBoot: true
    disks: [{file: ../.lab/guests/dhcp-efi.raw}]
  # An upload boots when its target is named after a VM that does.
  - name: appliance
    boots: true
