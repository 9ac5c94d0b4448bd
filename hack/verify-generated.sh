#!/usr/bin/env bash
# Fails if `make generate` changes any file.
set -euo pipefail
cd "$(dirname "$0")/.."

checksums() {
	find apis manifests test/harness -type f -exec cksum {} + | sort -k3
}

before=$(checksums)
make --no-print-directory generate
if ! diff <(echo "$before") <(checksums); then
	echo "generated files were out of date: commit what 'make generate' has changed" >&2
	exit 1
fi
