# Cozystack takes a VM's firmware from its profile, and each of its own Windows profiles with EFI has Secure Boot.
# This one has none. The name must begin with "windows" for Cozystack to keep the VM on its nodes for Windows.
apiVersion: instancetype.kubevirt.io/v1beta1
kind: VirtualMachineClusterPreference
metadata:
  name: windows.efi
  labels:
    instancetype.kubevirt.io/os-type: windows
  annotations:
    openshift.io/display-name: Microsoft Windows (EFI without Secure Boot)
    # Imported VMs cannot be started or changed without it, so it outlives the release.
    helm.sh/resource-policy: keep
spec:
  annotations: {vm.kubevirt.io/os: windows}
  firmware:
    preferredEfi: {secureBoot: false}
  # Windows has drivers of its own for these.
  devices: {preferredDiskBus: sata, preferredInterfaceModel: e1000e, preferredAutoattachInputDevice: true}
  cpu: {preferredCPUTopology: sockets}
  clock:
    preferredClockOffset: {utc: {}}
    preferredTimer: {hyperv: {}, hpet: {present: false}, pit: {tickPolicy: delay}, rtc: {tickPolicy: catchup}}
  features:
    preferredAcpi: {}
    preferredApic: {}
    preferredHyperv:
      {relaxed: {}, vapic: {}, vpindex: {}, runtime: {}, reset: {}, frequencies: {}, reenlightenment: {}, tlbflush: {}, ipi: {},
       synic: {}, synictimer: {direct: {}}, spinlocks: {spinlocks: 8191}}
  preferredTerminationGracePeriodSeconds: 3600
