# Debian guests that really boot. `make guests` builds their images, and docs/contributing/lab.md imports them.
vms:
  - name: debian-01
    boots: true
    disks: [{file: ../.lab/guests/dhcp.raw}]
  - name: debian-02
    boots: true
    firmware: efi
    secureBoot: true
    disks: [{file: ../.lab/guests/dhcp-efi.raw}]
  # Unless it is adapted, this one neither boots nor keeps its address. Another guest can take its place: efi, or with
  # `firmware: bios` generic, hostonly, ipname, ipmac, dracut-lvm, netplan, networkmanager, or fstab-sdb with fstab-sdb-data.
  - name: worst
    boots: true
    firmware: efi
    disks: [{file: ../.lab/guests/worst.raw}]
    nics: [{network: Servers, vlan: 77, mac: "00:50:56:aa:bb:01", addresses: [192.168.77.10/24]}]
  # An upload boots when its target is named after a VM that does.
  - name: appliance
    boots: true
