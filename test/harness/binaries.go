package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("the working directory is not inside a checkout of Muster")
		}
		dir = filepath.Dir(dir)
	}
}

// Binary returns the path of one of Muster's programs, in $MUSTER_BIN or else in the checkout's bin/.
func Binary(name string) (string, error) { return binaryIn("", name) }

func binaryIn(dir, name string) (string, error) {
	dir = cmp.Or(dir, os.Getenv("MUSTER_BIN"))
	if dir == "" {
		root, err := Root()
		if err != nil {
			return "", fmt.Errorf("cannot find %s: %w, and MUSTER_BIN is not set", name, err)
		}
		dir = filepath.Join(root, "bin")
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err != nil {
		target := "build"
		if strings.HasPrefix(name, "test-") {
			target = "bin/" + name
		}
		return "", fmt.Errorf("%s is missing: run `make %s`, or set MUSTER_BIN to the directory that has it: %w", name, target, err)
	}
	return path, nil
}

// builtIn returns the command that runs a Kubernetes component as a subcommand of muster-sandbox.
func (c *Cluster) builtIn(name string) ([]string, error) {
	sandbox, err := binaryIn(c.options.Bin, "muster-sandbox")
	return []string{sandbox, name}, err
}

// component is like builtIn, unless the options name another release of Kubernetes.
func (c *Cluster) component(name string) ([]string, error) {
	if c.options.KubernetesBin == "" {
		return c.builtIn(name)
	}
	path := filepath.Join(c.options.KubernetesBin, name)
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%s is missing from MUSTER_KUBERNETES_BIN: %w", name, err)
	}
	return []string{path}, nil
}
