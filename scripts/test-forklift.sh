#!/bin/sh
# Runs the tests that hold for any Forklift against a controller that you supply.
set -eu
if [ ! -x "$1" ] || [ ! -d "$2" ]; then
	echo "Usage: make test-forklift FORKLIFT_CONTROLLER=PATH FORKLIFT_CRDS=DIR" >&2
	echo "PATH is a forklift-controller program, and DIR holds all the CRDs of its release." >&2
	exit 2
fi
# The controller starts without the CRDs that vmferry does not use, and then does nothing.
if ! grep -rqs 'hosts\.forklift\.konveyor\.io' "$2"; then
	echo "$2 lacks the CRD of Forklift's Host. The controller needs all of operator/config/crd/bases from its release." >&2
	exit 2
fi
controller=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
crds=$(cd "$2" && pwd)
cd "$(dirname "$0")/.."
go build -o bin/ ./cmd/vmferry
go test -c -o bin/e2e.test ./test/e2e
cd test/e2e

# The simulator walks its whole inventory for each change that it tells Forklift of, so few tests run at once.
set -- ../../bin/e2e.test -test.v -test.parallel 4 -test.timeout 30m -test.run "${RUN:-^TestForklift}" -forklift.controller "$controller" -forklift.crds "$crds"
# The controller listens on every interface, so it gets a network that has only loopback.
if unshare --net --map-root-user ip link set lo up 2>/dev/null; then
	exec unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
echo "Cannot make a network namespace with unshare and ip: the controller's ports will be open on every interface." >&2
[ "${ALLOW_OPEN_PORTS:-}" = 1 ] || { echo "Set ALLOW_OPEN_PORTS=1 to run all the same." >&2 && exit 1; }
exec "$@"
