// Command release packs built programs for `make image` and `make dist`. The same input
// always gives the same bytes.
//
//	release image OUT.tar NAME:TAG OS/ARCH=PROGRAM...
//	release archive OUT.tar.gz FILE-OR-DIRECTORY...
//	release checksums OUT FILE...
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var content []byte
	var err error
	switch {
	case len(args) > 3 && args[0] == "image":
		content, err = image(args[2], args[3:])
	case len(args) > 2 && args[0] == "archive":
		content, err = archive(args[1], args[2:])
	case len(args) > 2 && args[0] == "checksums":
		content, err = checksums(args[2:])
	default:
		err = errors.New("usage: release image OUT.tar NAME:TAG OS/ARCH=PROGRAM... | archive OUT.tar.gz PATH... | checksums OUT FILE... (one of the three)")
	}
	if err != nil {
		return err
	}
	return os.WriteFile(args[1], content, 0o644)
}
