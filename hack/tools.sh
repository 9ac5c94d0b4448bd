#!/usr/bin/env bash
# Runs a command with the tools that it needs:
#
#   hack/tools.sh [helm] [kubectl] [golangci-lint] [kubernetes-1.34] -- COMMAND [ARG...]
#
# A tool that is not on PATH is installed into .tools/ from conda-forge, with micromamba.
# kubernetes-1.34 stays off PATH: $MUSTER_OLDEST_KUBERNETES_BIN names its directory.
set -euo pipefail

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

# install DIRECTORY PROGRAM PACKAGE
install() {
	[[ -x $tools/$1/bin/$2 ]] && return
	if ! command -v micromamba >/dev/null; then
		echo "$2 is missing, and so is micromamba, which would install it from conda-forge's $3" >&2
		exit 1
	fi
	echo "Installing $3 into .tools/$1" >&2
	rm -rf "${tools:?}/$1"
	micromamba create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge "$3" >&2
}

# provide PROGRAM PACKAGE
provide() {
	command -v "$1" >/dev/null && return
	install "$1" "$1" "$2"
	PATH=$PATH:$tools/$1/bin
}

while [[ $# -gt 0 && $1 != -- ]]; do
	case $1 in
	helm) provide helm 'kubernetes-helm=4' ;;
	kubectl) provide kubectl 'kubernetes-client>=1.34' ;;
	golangci-lint)
		# Findings differ between releases, so one on PATH will not do unless it is the same.
		if [[ $(golangci-lint version --short 2>/dev/null) != 2.12.* ]]; then
			install golangci-lint golangci-lint 'golangci-lint=2.12'
			PATH=$tools/golangci-lint/bin:$PATH
		fi
		;;
	kubernetes-1.34)
		if [[ -z ${MUSTER_OLDEST_KUBERNETES_BIN:-} ]]; then
			install kubernetes-1.34 kube-apiserver 'kubernetes-server=1.34'
			export MUSTER_OLDEST_KUBERNETES_BIN=$tools/kubernetes-1.34/bin
		fi
		;;
	*)
		echo "unknown tool '$1': expected helm, kubectl, golangci-lint or kubernetes-1.34" >&2
		exit 2
		;;
	esac
	shift
done
if [[ $# -lt 2 ]]; then
	echo "usage: hack/tools.sh TOOL... -- COMMAND [ARG...]" >&2
	exit 2
fi
shift
exec "$@"
