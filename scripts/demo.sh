#!/bin/sh
# Starts a lab in the background, imports a VM, and says what to try next.
set -eu
cd "$(dirname "$0")/.."
dir=$1

bin/vmferry-lab down --dir "$dir"
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
[ ! -e "$dir/lab.pid" ] || rm -f "$dir/env"
echo "Starting the lab: Temporal, Kubernetes, a simulated vCenter and a worker."
detach=$(command -v setsid || echo nohup)
"$detach" bin/vmferry-lab up --dir "$dir" --estate examples/demo-estate.yaml >"$dir/lab.log" 2>&1 </dev/null &
lab=$!
until grep -q "lab is ready" "$dir/lab.log" 2>/dev/null; do
	kill -0 "$lab" 2>/dev/null || { cat "$dir/lab.log" >&2 && exit 1; }
	sleep 1
done
# shellcheck disable=SC1091
. "$dir/env"

set -- vmferry import web-01 --source lab -n tenant-demo --storage-class replicated --cutover auto
printf '\n$ %s\n' "$*"
"$@"

cat <<EOF

The lab is still running. Its Web UI is at $VMFERRY_LAB_WEB_UI

Try next:

  . "$dir/env"
  kubectl -n tenant-demo get vminstances,vmdisks,pvc
  vmferry import db-01 --source lab -n tenant-demo --storage-class replicated --warm --id db --detach
  vmferry status db
  vmferry approve db
  vmferry status db --watch
  vmferry rollback db

Then a wave, as in docs/waves.md:

  vmferry wave start examples/wave.yaml --detach

Stop it with: make demo-stop
EOF
