// Package version tells which build of Muster is running.
package version

import "runtime/debug"

const module = "muster.dev/muster"

// version is set by the linker: -X muster.dev/muster/cmd/internal/version.version=v1.2.3.
var version string

// String returns Muster's version: the one stamped at link time, else the one that Go
// recorded in the binary, which is all that `go install` leaves.
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == module && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Kubernetes returns the release of the Kubernetes code that is linked in. Unlike
// component-base's version it needs no linker flag.
func Kubernetes() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range info.Deps {
			if dependency.Path == "k8s.io/kubernetes" {
				return dependency.Version
			}
		}
	}
	return "(unknown)"
}
