package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	seed      = flag.Uint64("seed", 1, "decides the order of the faults, their moments, and the gangs and queues")
	atLeast   = flag.Int("faults", 0, "how many faults to inject at least; every kind comes once anyway")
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
	{name: "429-on-deletes", play: onDeletes(tooManyRequests)},
	{name: "500-on-deletes", play: onDeletes(internalError)},
	{name: "lost-replies-to-deletes", play: onDeletes(lostReply)},
	{name: "node-deleted-under-a-preemptor", play: underAPreemptor(deleteNode)},
	{name: "node-cordoned-under-a-preemptor", play: underAPreemptor(cordonNode)},
	{name: "node-deleted-under-a-bind", play: underABind(deleteNode)},
	{name: "node-cordoned-under-a-bind", play: underABind(cordonNode)},
	{name: "member-deleted-at-the-barrier", play: deleteMemberAtTheBarrier},
	{name: "member-deleted-and-replaced", play: deleteMemberThatIsReplaced},
	{name: "member-deleted-for-good", play: deleteMemberForGood},
	{name: "default-scheduler-takes-planned-room", play: takePlannedRoom},
	{name: "default-scheduler-evicts-a-member", play: evictOneMember},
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
	r := startRun(t)
	var first, second []fault
	for number, random := 0, r.random("order"); number == 0 || len(first)+len(second) < *atLeast; number++ {
		first, second = append(first, round(number, crashes, random)...), append(second, round(number, upsets, random)...)
	}
	t.Logf("seed %d: %d crashes, then %d upsets", *seed, len(first), len(second))

	t.Run("crashes", func(t *testing.T) { r.inject(t, first) })
	t.Run("upsets", func(t *testing.T) {
		baseline := r.baseline(t)
		r.inject(t, second)
		r.backToBaseline(t, baseline)
	})
}

func (r *run) inject(t *testing.T, faults []fault) {
	crowd := r.startCrowd(t)
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) { r.stage(t, f.play) })
	}
	r.drain(t, crowd)
	r.idle(t)
}
