package install

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/test/harness"
)

func TestOnTheFirstReleasesRolesTheRecordIsSavedOnceTheyAreUpdated(t *testing.T) {
	c := start(t, harness.Options{NoCRDs: true})
	c.kubectl("apply", "--filename", firstRelease)
	s := c.schedule(c.optionsOf(c.replicaPods()[0]))
	c.runMainJob()
	eventually(t, func() error { return says(s.Log(), "The record has a problem", "unreadable") })

	c.kubectl("apply", "--filename", "manifests/install.yaml")
	eventually(t, func() error {
		_, err := c.Client.CoreV1().ConfigMaps("muster-system").Get(t.Context(), "muster-record-stories-0", metav1.GetOptions{})
		return err
	})
}
