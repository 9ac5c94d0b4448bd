package harness

import (
	"context"
	"strconv"
)

const operatorsProgram = "test-operators"

// startOperators comes before the controllers, since the garbage collector takes half a minute to notice a new kind.
func (c *Cluster) startOperators(ctx context.Context) error {
	if !c.options.Operators {
		return nil
	}
	program, err := binaryIn(c.options.Bin, operatorsProgram)
	if err != nil {
		return err
	}
	for _, name := range []string{"leaderworkerset", "jobset", "mpi"} {
		port, err := FreePort()
		if err != nil {
			return err
		}
		p := &Process{Name: name + "-operator", env: serverEnv, readyURL: "https://" + address(port) + "/readyz", command: []string{
			program, name, "--kubeconfig", c.Kubeconfig, "--port", strconv.Itoa(port),
			"--cert-dir", c.Dir, "--cert-name", servingCertFile, "--key-name", servingKeyFile,
		}}
		if name == "mpi" && c.options.MPIPodGroups {
			p.command = append(p.command, "--gang-scheduling=muster")
		}
		if err := c.launch(p); err != nil {
			return err
		}
		c.Operators = append(c.Operators, p)
	}
	for _, p := range c.Operators {
		if err := p.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}
