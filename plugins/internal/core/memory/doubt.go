package memory

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/plugins/internal/core/news"
)

// doubt is members that have ended, and whose success may yet be told by a slower watch. Meanwhile the gang's pending
// pods leave their room alone: a Job with a backlog would otherwise keep all that it has, whoever's turn it is.
type doubt struct {
	pods  sets.Set[types.UID]
	until time.Time
}

// NoteDoubt is for a member that was taken for lost when it ended by itself.
func (g *Gang) NoteDoubt(uid types.UID) {
	if !g.InDoubt() {
		g.doubt = doubt{sets.New[types.UID](), g.now().Add(news.GatherFor)}
	}
	g.doubt.pods.Insert(uid)
}

// InDoubt means that the gang has no turn for now.
func (g *Gang) InDoubt() bool { return g.now().Before(g.doubt.until) }

func (d *doubt) lift(uid types.UID) {
	if d.pods.Delete(uid).Len() == 0 {
		*d = doubt{}
	}
}
