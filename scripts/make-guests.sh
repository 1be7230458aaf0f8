#!/bin/bash
# make-guests.sh OUTDIR VARIANT...
# Builds small Debian guests as sparse raw images, from the Debian archive that this machine's apt uses.
# It needs root, but no loop device. guests.sh runs it, and keeps the images in a cache.
#
#   variant      firmware  initramfs        address
#   dhcp         BIOS      generic          by DHCP, on the first adapter
#   dhcp-efi     EFI       generic          by DHCP. Its loader is signed, and is also in EFI/BOOT
#   static       BIOS      generic          192.168.77.10, on the first adapter
#   static-name  BIOS      generic          192.168.77.10, on ens192
#   static-mac   BIOS      generic          192.168.77.10, on 00:50:56:aa:bb:01
#   hostonly     BIOS      vmw_pvscsi only  by DHCP
#   no-fallback  EFI       generic          by DHCP. Its loader is only in EFI/debian
#
# Each answers on TCP port 7777 with one line that starts "guest-ok", and with the same over HTTP on port 8080.
# Each has a root shell on its serial console. Only dhcp and dhcp-efi run QEMU's guest agent.
set -euo pipefail
out=$(realpath -m "${1:?usage: make-guests.sh OUTDIR VARIANT...}") && shift
root=$out/rootfs parts=$out/parts
ROOT_UUID=0f0e0d0c-0000-4000-8000-000000000001 ESP_ID=0F0E0D0C
ESP_START=4096 ESP_SIZE=131072 ROOT_START=135168 ROOT_SIZE=3145728 # sectors
mkdir -p "$out"

# shellcheck disable=SC2016 # apt and mmdebstrap expand what is in single quotes
install_debian() {
	local suite
	suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
	rm -rf --one-file-system "$root" "$parts"
	apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Origin: Debian' 'Identifier: Packages' 'Component: main' | sort -u >"$out/sources.list"
	[ -s "$out/sources.list" ] || { echo "apt knows no Debian archive: run apt-get update." >&2 && exit 1; }
	apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)' >"$out/apt.conf" || true
	mmdebstrap --mode=root --variant=apt --aptopt="$out/apt.conf" \
		--include=linux-image-amd64,initramfs-tools,zstd,systemd-sysv,udev,dbus,ifupdown,iproute2,isc-dhcp-client,e2fsprogs \
		--include=grub2-common,grub-pc-bin,grub-efi-amd64,grub-efi-amd64-signed,shim-signed,qemu-guest-agent \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook='mkdir "$1/build" && cp "$1"/boot/initrd.img-* "$1/build/initrd.generic"' \
		--customize-hook='cp -a "$1/etc/initramfs-tools" "$1/build/conf" && echo MODULES=list >"$1/build/conf/conf.d/driver-policy"' \
		--customize-hook='printf "%s\n" vmw_pvscsi sd_mod ext4 crc32c_generic >>"$1/build/conf/modules"' \
		--customize-hook='chroot "$1" mkinitramfs -d /build/conf -o /build/initrd.hostonly "$(ls "$1/lib/modules")"' \
		--customize-hook='chroot "$1" grub-mkimage -O i386-pc -p "(hd0,gpt3)/boot/grub" -o /build/core.img biosdisk part_gpt ext2' \
		"$suite" "$root" "$out/sources.list"
	mv "$root/build" "$parts"
	cp "$root/etc/initramfs-tools/modules" "$parts/modules.generic"
	# An image does not tell how this machine reaches the archive.
	rm -f "$root/etc/apt/apt.conf.d/99mmdebstrap" "$out/apt.conf" "$out/sources.list"
	: >"$root/etc/apt/sources.list"
	: >"$root/etc/resolv.conf"
	touch "$parts/done"
}

configure_boot() {
	local kernel
	kernel=$(ls "$root/lib/modules")
	echo 0f0e0d0c0000400080000000000000aa >"$root/etc/machine-id"
	mkdir -p "$root"/boot/{efi,grub}
	cp -a "$root/usr/lib/grub/i386-pc" "$root/boot/grub/"
	printf '%s\n' GRUB_TIMEOUT=0 'GRUB_CMDLINE_LINUX="console=ttyS0,115200"' GRUB_CMDLINE_LINUX_DEFAULT=quiet >"$root/etc/default/grub"
	# Linux skips its check of the timer under KVM. Under emulation on a busy machine, that check can panic.
	cat >"$root/boot/grub/grub.cfg" <<-E
		set timeout=0
		menuentry 'Debian GNU/Linux' {
		  search --no-floppy --fs-uuid --set=root $ROOT_UUID
		  linux /boot/vmlinuz-$kernel root=UUID=$ROOT_UUID ro console=ttyS0,115200 quiet systemd.show_status=1 no_timer_check
		  initrd /boot/initrd.img-$kernel
		}
	E
}

configure_services() {
	local units=$root/etc/systemd/system service
	mkdir -p "$units"/{sockets.target.wants,serial-getty@ttyS0.service.d}
	# Emulated on a busy machine, a guest can take longer to find its devices than systemd would wait.
	mkdir -p "$units.conf.d"
	printf '[Manager]\nDefaultDeviceTimeoutSec=15min\nDefaultTimeoutStartSec=15min\n' >"$units.conf.d/patience.conf"
	printf '[Service]\nExecStart=\nExecStart=-/sbin/agetty -a root 115200 ttyS0 dumb\n' >"$units/serial-getty@ttyS0.service.d/root.conf"
	for service in hello:7777 hello-http:8080; do
		printf '[Socket]\nListenStream=%s\nAccept=yes\n' "${service#*:}" >"$units/${service%:*}.socket"
		printf '[Service]\nExecStart=-/usr/local/bin/%s\nStandardInput=socket\n' "${service%:*}" >"$units/${service%:*}@.service"
		ln -sf "../${service%:*}.socket" "$units/sockets.target.wants/"
	done
	cat >"$root/usr/local/bin/hello" <<-'E'
		#!/bin/sh
		firmware=bios adapters=
		[ ! -d /sys/firmware/efi ] || firmware=efi
		grep -q '\[none\]' /sys/kernel/security/lockdown || firmware=secure-boot
		for adapter in /sys/class/net/e*; do
		  driver=$(readlink "$adapter/device/driver")
		  adapters=$adapters,${adapter##*/}:${driver##*/}
		done
		read -r name </etc/hostname
		echo "guest-ok $name firmware=$firmware root=$(findmnt -no SOURCE /) adapters=${adapters#,}"
	E
	cat >"$root/usr/local/bin/hello-http" <<-'E'
		#!/bin/sh
		while read -r header && [ ${#header} -gt 1 ]; do :; done
		printf 'HTTP/1.0 200 OK\r\n\r\n'
		exec /usr/local/bin/hello
	E
	chmod +x "$root"/usr/local/bin/hello*
}

# configure_network dhcp|static|static-name|static-mac
configure_network() {
	local start='auto /en*/1=lan' name=lan method=$'static\n  address 192.168.77.10/24\n  gateway 192.168.77.2'
	case $1 in
	dhcp) method=dhcp ;;
	static-name) start='allow-hotplug ens192' name=ens192 ;;
	static-mac) start='auto mac/00:50:56:aa:bb:01/=lan' ;;
	esac
	printf 'auto lo\niface lo inet loopback\n\n%s\niface %s inet %s\n' "$start" "$name" "$method" >"$root/etc/network/interfaces"
}

# choose_initramfs generic|hostonly
choose_initramfs() {
	local conf=$root/etc/initramfs-tools
	cp "$parts/initrd.$1" "$root"/boot/initrd.img-*
	rm -f "$conf/conf.d/driver-policy"
	cp "$parts/modules.generic" "$conf/modules"
	if [ "$1" = hostonly ]; then
		cp "$parts/conf/conf.d/driver-policy" "$conf/conf.d/"
		cp "$parts/conf/modules" "$conf/"
	fi
}

# put IMAGE OFFSET writes its input into the image.
put() { dd of="$1" bs=1M seek="$2" oflag=seek_bytes conv=notrunc,sparse status=none; }

# install_bios_loader IMAGE does as grub-bios-setup: the first stage goes in the MBR and points at the core,
# in sector 2048 (0x800), whose first sector points at the next.
install_bios_loader() {
	head -c 440 "$root/usr/lib/grub/i386-pc/boot.img" | put "$1" 0
	printf '\x00\x08' | put "$1" $((0x5c))
	put "$1" $((2048 * 512)) <"$parts/core.img"
	printf '\x01\x08' | put "$1" $((2048 * 512 + 0x1f4))
}

# install_efi_loader IMAGE efi|no-fallback
install_efi_loader() {
	local esp=$parts/esp shim=$root/usr/lib/shim/shimx64.efi.signed grub=$root/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed
	rm -f "$esp"
	mkfs.vfat -C -F 32 -i $ESP_ID "$esp" $((ESP_SIZE / 2)) >/dev/null
	# shellcheck disable=SC2016 # GRUB's variables
	printf 'search.fs_uuid %s root\nset prefix=($root)/boot/grub\nconfigfile $prefix/grub.cfg\n' $ROOT_UUID >"$parts/grub.cfg"
	mmd -i "$esp" ::EFI ::EFI/debian
	mcopy -i "$esp" "$parts/grub.cfg" "$root/usr/lib/shim/BOOTX64.CSV" ::EFI/debian/
	mcopy -i "$esp" "$shim" ::EFI/debian/shimx64.efi
	mcopy -i "$esp" "$grub" ::EFI/debian/grubx64.efi
	if [ "$2" = efi ]; then
		mmd -i "$esp" ::EFI/BOOT
		mcopy -i "$esp" "$parts/grub.cfg" ::EFI/BOOT/
		mcopy -i "$esp" "$shim" ::EFI/BOOT/BOOTX64.EFI
		mcopy -i "$esp" "$grub" ::EFI/BOOT/grubx64.efi
	fi
	put "$1" $((ESP_START * 512)) <"$esp"
}

# image NAME bios|efi|no-fallback INITRAMFS NETWORK
image() {
	local name=$1 loader=$2 image=$out/$1.part type=linux mask=$root/etc/systemd/system/qemu-guest-agent.service
	echo "$name" >"$root/etc/hostname"
	choose_initramfs "$3"
	configure_network "$4"
	if [[ $name == dhcp* ]]; then rm -f "$mask"; else ln -sf /dev/null "$mask"; fi
	echo "UUID=$ROOT_UUID / ext4 errors=remount-ro 0 1" >"$root/etc/fstab"
	if [ "$loader" != bios ]; then
		type=uefi
		echo "UUID=${ESP_ID:0:4}-${ESP_ID:4} /boot/efi vfat umask=0077 0 0" >>"$root/etc/fstab"
	fi
	rm -f "$image"
	truncate -s 2G "$image"
	sfdisk -q "$image" <<-E
		label: gpt
		start=2048, size=2048, type=21686148-6449-6E6F-744E-656564454649
		start=$ESP_START, size=$ESP_SIZE, type=$type
		start=$ROOT_START, size=$ROOT_SIZE, type=linux
	E
	mke2fs -q -F -t ext4 -U $ROOT_UUID -E offset=$((ROOT_START * 512)),nodiscard -d "$root" "$image" $((ROOT_SIZE / 2))k
	if [ "$loader" = bios ]; then install_bios_loader "$image"; else install_efi_loader "$image" "$loader"; fi
	chmod 444 "$image"
	mv -f "$image" "$out/$name.raw"
	echo "$name.raw: $(du -m "$out/$name.raw" | cut -f1) MiB used, after ${SECONDS}s"
}

images=()
for variant; do
	case $variant in
	dhcp) images+=("$variant bios generic dhcp") ;;
	dhcp-efi) images+=("$variant efi generic dhcp") ;;
	static | static-name | static-mac) images+=("$variant bios generic $variant") ;;
	hostonly) images+=("$variant bios hostonly dhcp") ;;
	no-fallback) images+=("$variant no-fallback generic dhcp") ;;
	*) echo "There is no guest \"$variant\": the top of $0 lists them." >&2 && exit 2 ;;
	esac
done
[ -e "$parts/done" ] || install_debian
configure_boot
configure_services
for settings in "${images[@]}"; do
	# shellcheck disable=SC2086 # four words
	image $settings
done
