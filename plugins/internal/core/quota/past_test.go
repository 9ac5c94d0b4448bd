package quota

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"muster.dev/muster/plugins/internal/core/resource"
)

func TestAUserForEachJobPushesOutOnlyIdleUsersWhoHaveHadLess(t *testing.T) {
	tree, spec, now := NewTree(), DefaultSpec("q"), time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	spec.HalfLife = 168 * time.Hour
	tree.Advance(now)
	tree.Set(spec)
	tree.Link()
	charge := func(user string, sign int) {
		tree.Charge(tree.Named("q"), user, tree.Pool(""), resource.Of("nvidia.com/gpu", 1), 0, false, sign)
	}
	runs := func(user string, d time.Duration) {
		charge(user, 1)
		now = now.Add(d)
		tree.Advance(now)
		charge(user, -1)
	}
	runs("heavy", time.Hour)
	runs("light", time.Millisecond)
	charge("running", 1)
	for i := range 3 * keptIdleUsers {
		runs(fmt.Sprint("job-", i), time.Second)
	}

	pasts := tree.Pasts()
	if len(pasts) < keptIdleUsers || len(pasts) > keptIdleUsers+thinningStep+2 {
		t.Errorf("%d pasts are kept", len(pasts))
	}
	for user, want := range map[string]bool{"heavy": true, "running": true, "light": false} {
		if kept := slices.ContainsFunc(pasts, func(p Past) bool { return p.User == user }); kept != want {
			t.Errorf("whether user %s is remembered is %t", user, kept)
		}
	}
}
