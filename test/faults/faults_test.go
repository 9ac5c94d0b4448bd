package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	seed      = flag.Uint64("seed", 1, "decides the order of the faults, their moments, and the gangs and queues")
	atLeast   = flag.Int("faults", 0, "how many faults to inject at least; every kind comes once anyway")
	clusters  = flag.Int("clusters", 1, "how many clusters share the faults, with seeds that count up; -parallel of them run at once")
	patience  = flag.Duration("patience", 2*time.Minute, "how long to wait for any one outcome")
	verbosity = flag.Int("scheduler-v", 2, "the replicas' log level")
)

type fault struct {
	name string
	play func(*scene)
	// slow faults come in every third round only.
	slow bool
}

// crashes end a replica, or may.
var crashes = []fault{
	{name: "kill-and-lease-expiry", play: besideTheCrowd((*scene).killLeader), slow: true},
	{name: "kill-between-binds", play: betweenBinds(kill)},
	{name: "kill-between-evictions", play: betweenEvictions(kill)},
	{name: "kill-while-victims-terminate", play: whileVictimsTerminate(kill)},
	{name: "kill-while-a-watch-lags", play: killWhileAWatchLags},
	{name: "kill-and-spoilt-record", play: besideTheCrowd(killAndSpoilTheRecord), slow: true},
	{name: "kill-after-an-edit", play: afterAnEdit(kill, edits...)},
	{name: "kill-between-binds-with-devices", play: withDevices(betweenBinds(kill))},
	{name: "lease-lost-between-binds", play: withDevices(betweenBinds(depose)), slow: true},
	{name: "sigterm", play: besideTheCrowd(terminate)},
	{name: "sigterm-between-binds", play: betweenBinds(terminate)},
	{name: "sigterm-between-evictions", play: betweenEvictions(terminate)},
	{name: "sigterm-while-victims-terminate", play: whileVictimsTerminate(terminate)},
	{name: "api-server-restart-between-binds", play: betweenBinds(restartAPIServer), slow: true},
}

// upsets leave both replicas running, so whatever they leak adds up.
var upsets = []fault{
	{name: "dropped-watches", play: dropWatches(false)},
	{name: "expired-watches", play: dropWatches(true), slow: true},
	{name: "429-on-binds", play: onBinds(tooManyRequests)},
	{name: "500-on-binds", play: onBinds(internalError)},
	{name: "500-on-first-binds", play: onFirstBinds(internalError)},
	{name: "lost-replies-to-binds", play: onBinds(lostReply)},
	{name: "lost-replies-to-first-binds", play: onFirstBinds(lostReply)},
	{name: "lost-replies-to-claims", play: onClaims(lostReply)},
	{name: "429-on-deletes", play: onDeletes(tooManyRequests)},
	{name: "500-on-deletes", play: onDeletes(internalError)},
	{name: "lost-replies-to-deletes", play: onDeletes(lostReply)},
	{name: "node-deleted-under-a-preemptor", play: underAPreemptor(deleteNode)},
	{name: "node-cordoned-under-a-preemptor", play: underAPreemptor(cordonNode)},
	{name: "node-deleted-under-a-bind", play: underABind(deleteNode)},
	{name: "node-cordoned-under-a-bind", play: underABind(cordonNode)},
	{name: "member-deleted-at-the-barrier", play: deleteMemberAtTheBarrier},
	{name: "member-deleted-and-replaced", play: deleteMemberThatIsReplaced},
	{name: "member-deleted-with-its-devices", play: withDevices(deleteMemberThatIsReplaced)},
	{name: "member-deleted-for-good", play: deleteMemberForGood},
	{name: "default-scheduler-takes-planned-room", play: takePlannedRoom},
	{name: "default-scheduler-evicts-a-member", play: evictOneMember},
	{name: "borrower-edits-its-queue", play: afterAnEdit(nil, editQueue)},
	{name: "borrower-edits-its-minimum", play: afterAnEdit(nil, editMinimum)},
	{name: "borrower-edits-its-min-resources", play: afterAnEdit(nil, editMinResources)},
	{name: "borrower-edits-its-labels", play: afterAnEdit(nil, editLabels)},
	{name: "borrower-edits-its-grace-period", play: afterAnEdit(nil, editGracePeriod)},
	{name: "borrower-asks-for-protection", play: afterAnEdit(nil, editPreemptible)},
}

// round returns each of the faults once, in a random order.
func round(number int, faults []fault, random *rand.Rand) (drawn []fault) {
	for _, i := range random.Perm(len(faults)) {
		if f := faults[i]; !f.slow || number%3 == 0 {
			f.name = fmt.Sprintf("%s-%d", f.name, number+1)
			drawn = append(drawn, f)
		}
	}
	return drawn
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for i := range uint64(*clusters) {
		t.Run(fmt.Sprint("seed-", *seed+i), func(t *testing.T) {
			t.Parallel()
			startRun(t, *seed+i).endure(t, (*atLeast+*clusters-1) / *clusters)
		})
	}
}

func (r *run) endure(t *testing.T, faults int) {
	var first, second []fault
	for number, random := 0, r.random("order"); number == 0 || len(first)+len(second) < faults; number++ {
		first, second = append(first, round(number, crashes, random)...), append(second, round(number, upsets, random)...)
	}
	t.Logf("%d crashes, then %d upsets", len(first), len(second))

	t.Run("crashes", func(t *testing.T) { r.inject(t, first) })
	t.Run("upsets", func(t *testing.T) {
		baseline := r.baseline(t)
		r.inject(t, second)
		r.backToBaseline(t, baseline)
	})
}

// faultsPerAct bounds the observers' history and the scenes' queues, since judging costs their product.
const faultsPerAct = 100

// inject plays the faults in acts, each of which begins and ends with an empty cluster.
func (r *run) inject(t *testing.T, faults []fault) {
	for act := range slices.Chunk(faults, faultsPerAct) {
		stopObserving, starts := r.observe(t), r.replicas.restarts
		crowd := r.startCrowd(t, act[0].name)
		for _, f := range act {
			t.Run(f.name, func(t *testing.T) {
				crowd.stir()
				r.stage(t, f.play)
			})
		}
		r.drain(t, crowd)
		r.recordAgrees(t, r.replicas.restarts > starts)
		r.idle(t)
		stopObserving()
	}
}
