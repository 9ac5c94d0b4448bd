package install

import (
	"strings"
	"testing"

	"muster.dev/muster/test/harness"
)

// firstRelease has the oldest CRD and roles that the scheduler has to start on. It is never regenerated.
const firstRelease = "test/install/testdata/install-v0.1.0.yaml"

func TestANewSchedulerRunsOnTheFirstReleasesCRDAndRoles(t *testing.T) {
	const (
		fix      = "kubectl apply --server-side --force-conflicts -f manifests/crds/"
		newQueue = "{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: patient}, spec: {reservationTimeout: 2h}}"
	)
	c := start(t, harness.Options{NoCRDs: true})
	c.kubectl("apply", "--filename", firstRelease)
	replica := c.optionsOf(c.replicaPods()[0])
	replica.Args = append(replica.Args, "--v=2")

	s := c.schedule(replica)
	c.logsOnceOfTheCRD(s, "is older than this Muster", "spec.reservationTimeout", fix)
	check(t, refused(c.Apply(t.Context(), "", []byte(newQueue)), "reservationTimeout"))
	c.runMainJob()

	c.kubectl(strings.Fields(fix)[1:]...)
	eventually(t, func() error { return c.Apply(t.Context(), "", []byte(newQueue)) })
	c.logsOnceOfTheCRD(c.schedule(replica), "has every field")
}

func (c cluster) logsOnceOfTheCRD(s *harness.Scheduler, phrases ...string) {
	c.t.Helper()
	const subject = "CRD queues.muster.dev"
	eventually(c.t, func() error { return says(s.Log(), subject) })
	var lines []string
	for line := range strings.Lines(s.Log()) {
		if strings.Contains(line, subject) {
			lines = append(lines, line)
		}
	}
	if len(lines) != 1 {
		c.t.Fatalf("want one line about the CRD, got %q", lines)
	}
	check(c.t, says(lines[0], phrases...))
}
