#!/usr/bin/env bash
# Generates the deepcopy functions under apis/ and the CRDs in manifests/crds/.
set -euo pipefail
cd "$(dirname "$0")/.."

hack/tools.sh controller-gen -- controller-gen object paths=./apis/...
hack/tools.sh controller-gen -- controller-gen crd paths=./apis/v1alpha1 output:crd:dir=manifests/crds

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

# go:embed cannot reach outside its package.
cat manifests/crds/*.yaml >test/harness/zz_generated.crds.yaml
