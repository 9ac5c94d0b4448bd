#!/usr/bin/env bash
# Generates the deepcopy functions under apis/ and the CRDs in manifests/crds/.
# With --verify it also fails if that changed anything.
set -euo pipefail
cd "$(dirname "$0")/.."

# Installed apart from go.mod, so that its dependencies do not become ours.
version=v0.23.0
controller_gen=.tools/bin/controller-gen
if [[ $("$controller_gen" --version 2>/dev/null) != "Version: $version" ]]; then
	CGO_ENABLED=0 GOBIN=$PWD/.tools/bin go install "sigs.k8s.io/controller-tools/cmd/controller-gen@$version"
fi

checksums() {
	find apis manifests/crds -type f \( -name 'zz_generated.deepcopy.go' -o -name '*.yaml' \) -exec cksum {} + | sort -k3
}
before=$(checksums)

"$controller_gen" object paths=./apis/...
"$controller_gen" crd paths=./apis/v1alpha1 output:crd:dir=manifests/crds

# The stock pattern for a quantity admits 1e1.5, which Go cannot decode, and 1e999999999, which it takes
# hours to. One such Queue would stop every informer. Markers cannot reach a map's values, hence this edit;
# the length also keeps the CEL rules within their cost budget.
quantity='^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$'
crd=manifests/crds/muster.dev_queues.yaml
awk -v quantity="$quantity" '
	/^ *pattern: .*KMGTPE/ { sub(/pattern: .*/, ""); print $0 "maxLength: 64"; print $0 "pattern: " quantity; next }
	{ print }
' "$crd" >"$crd.tmp"
mv "$crd.tmp" "$crd"

if [[ ${1:-} == --verify ]] && ! diff <(echo "$before") <(checksums); then
	echo "generated files were out of date: commit the result of 'make generate'" >&2
	exit 1
fi
