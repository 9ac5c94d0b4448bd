#!/usr/bin/env bash
# Runs a command with the tools that it needs, which it installs into .tools/ the first time:
#
#   hack/tools.sh TOOL... -- COMMAND [ARG...]
#
# helm, kubectl and controller-gen are built from Go modules.
# golangci-lint and kubernetes-1.34 come from conda-forge, with micromamba.
# kubernetes-1.34 stays off PATH: $MUSTER_OLDEST_KUBERNETES_BIN names its directory.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/.tools

# isMissing DIRECTORY PROGRAM also says that it is about to be installed.
isMissing() {
	[[ ! -x $tools/$1/bin/$2 ]] && echo "Installing $2 into .tools/$1" >&2
}

# fromModule PACKAGE VERSION installs apart from go.mod, so that the tool's dependencies do not become ours.
fromModule() {
	local program=${1##*/}
	local bin=$tools/$program-$2/bin
	if isMissing "$program-$2" "$program"; then
		CGO_ENABLED=0 GOBIN=$bin go install "$1@$2"
	fi
	PATH=$bin:$PATH
}

# kubectl is a tool in go.mod instead: `go install` refuses Kubernetes' module, and most of it is compiled for us anyway.
fromKubernetes() {
	local version
	version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' "$root/go.mod")
	local bin=$tools/kubectl-$version/bin
	if isMissing "kubectl-$version" kubectl; then
		CGO_ENABLED=0 go build -C "$root" -ldflags "-s -w -X k8s.io/component-base/version.gitVersion=$version" \
			-o "$bin/kubectl" k8s.io/kubernetes/cmd/kubectl
	fi
	PATH=$bin:$PATH
}

# fromConda DIRECTORY PROGRAM PACKAGE
fromConda() {
	isMissing "$1" "$2" || return 0
	if ! command -v micromamba >/dev/null; then
		echo "$2 is missing, and so is micromamba, which would install it from conda-forge's $3" >&2
		exit 1
	fi
	rm -rf "${tools:?}/$1"
	micromamba create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge "$3" >&2
}

while [[ $# -gt 0 && $1 != -- ]]; do
	case $1 in
	helm) fromModule helm.sh/helm/v4/cmd/helm v4.3.2 ;;
	controller-gen) fromModule sigs.k8s.io/controller-tools/cmd/controller-gen v0.23.0 ;;
	kubectl) fromKubernetes ;;
	golangci-lint)
		# Findings differ between releases, so one on PATH will not do unless it is the same.
		if [[ $(golangci-lint version --short 2>/dev/null) != 2.12.* ]]; then
			fromConda golangci-lint golangci-lint 'golangci-lint=2.12'
			PATH=$tools/golangci-lint/bin:$PATH
		fi
		;;
	kubernetes-1.34)
		if [[ -z ${MUSTER_OLDEST_KUBERNETES_BIN:-} ]]; then
			fromConda kubernetes-1.34 kube-apiserver 'kubernetes-server=1.34'
			export MUSTER_OLDEST_KUBERNETES_BIN=$tools/kubernetes-1.34/bin
		fi
		;;
	*)
		echo "unknown tool '$1': expected helm, kubectl, controller-gen, golangci-lint or kubernetes-1.34" >&2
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
