#!/bin/sh
# Fills the cache with the lab's servers. Usage: servers.sh [PROGRAM...]
#
# VMFERRY_SERVERS       the cache (default ~/.cache/vmferry/servers)
# VMFERRY_SERVERS_FROM  conda or go, to use only that way of getting them
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${VMFERRY_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/vmferry/servers}
from=${VMFERRY_SERVERS_FROM:-}
wanted=${*:-temporal etcd kube-apiserver kube-controller-manager kubectl}

case $from in
"" | conda | go) ;;
*) echo "VMFERRY_SERVERS_FROM is \"$from\": set it to conda or go, or unset it." >&2 && exit 2 ;;
esac
mkdir -p "$cache/bin"
cache=$(cd "$cache" && pwd)

missing() {
	for program in $wanted; do
		[ -x "$cache/bin/$program" ] || printf '%s ' "$program"
	done
}

from_conda() {
	conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
	echo "Getting $(missing)from conda-forge (about a minute)."
	for program in $(missing); do
		case $program in
		temporal) package=temporalio-cli=1.7.0 ;;
		etcd) package=etcd=3.4.16 ;;
		helm) package=kubernetes-helm=4.2.0 ;;
		kubectl) package=kubernetes-client=1.34.3 ;;
		*) package=kubernetes-server=1.34.3 ;;
		esac
		prefix=$cache/conda/${package%%=*}
		if [ ! -x "$prefix/bin/$program" ]; then
			rm -rf "$prefix"
			"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2 || return 1
		fi
		ln -sf "$prefix/bin/$program" "$cache/bin/$program"
	done
}

from_go() {
	echo "Building $(missing)from Go modules. All five take about 15 minutes on two cores, once."
	for program in $(missing); do
		ldflags="-s -w"
		case $program in
		temporal) module=temporal package=github.com/temporalio/cli/cmd/temporal ;;
		helm) echo "helm comes only from conda-forge here: install micromamba, or put helm on your PATH." >&2 && exit 1 ;;
		etcd) module=etcd package=go.etcd.io/etcd/server/v3 ;;
		*)
			module=kubernetes package=k8s.io/kubernetes/cmd/$program
			# Kubernetes reads its own version to choose the APIs that it serves.
			version=$(go -C "$root/tools/kubernetes" list -m -f '{{.Version}}' k8s.io/kubernetes)
			ldflags="$ldflags -X k8s.io/component-base/version.gitVersion=$version"
			;;
		esac
		echo "  $program"
		go -C "$root/tools/$module" build -ldflags "$ldflags" -o "$cache/bin/$program.part" "$package"
		mv -f "$cache/bin/$program.part" "$cache/bin/$program"
	done
}

if [ -n "$(missing)" ] && [ "$from" != go ] && ! from_conda; then
	if [ "$from" = conda ]; then
		echo "conda-forge did not supply the servers: install micromamba, or unset VMFERRY_SERVERS_FROM to build them." >&2
		exit 1
	fi
fi
[ -z "$(missing)" ] || from_go
echo "Servers are in $cache/bin."
