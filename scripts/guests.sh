#!/bin/sh
# Fills the cache with guest images, and prints their folder. Usage: guests.sh VARIANT...
# It exits with 3 if this machine cannot build them.
#
# VMFERRY_GUESTS  the cache (default ~/.cache/vmferry/guests)
# SUDO            how a user becomes root, as in SUDO=sudo
set -eu

builder=$(cd "$(dirname "$0")" && pwd)/make-guests.sh
cannot() { echo "The guest images cannot be built here: $*" >&2 && exit 3; }
[ "$(uname -sm)" = "Linux x86_64" ] || cannot "it takes Debian on amd64."

# A change to the builder makes new images.
dir=${VMFERRY_GUESTS:-${XDG_CACHE_HOME:-$HOME/.cache}/vmferry/guests}/$(sha256sum <"$builder" | cut -c1-12)
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
exec 9<"$dir"
flock 9

missing=
for variant; do
	[ -e "$dir/$variant.raw" ] || missing="$missing $variant"
done
if [ -n "$missing" ]; then
	grep -qx ID=debian /etc/os-release || cannot "it takes Debian."
	PATH=$PATH:/usr/sbin:/sbin
	for tool in mmdebstrap mke2fs mkfs.vfat mcopy sfdisk; do
		command -v $tool >/dev/null || cannot "$tool is missing. Install mmdebstrap e2fsprogs dosfstools mtools fdisk."
	done
	sudo=
	if [ "$(id -u)" != 0 ]; then
		sudo=${SUDO:-}
		[ -n "$sudo" ] || cannot "it takes root. Run \`make guests\`, which uses sudo."
	fi
	echo "Building guests:$missing. The first takes a few minutes, and each takes 0.7 GB of $dir." >&2
	# shellcheck disable=SC2086 # a list of words
	$sudo "$builder" "$dir" $missing >&2 9<&-
fi
echo "$dir"
