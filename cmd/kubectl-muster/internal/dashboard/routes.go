package dashboard

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/dashboard/panel"
)

//go:embed assets
var assets embed.FS

// newHandler serves the assets without the token: they say nothing about the cluster, and it is they who send it.
func newHandler(s *source, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.HandleFunc("/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("file"))
	})
	for name, handler := range map[string]http.Handler{
		"session":  route(s.session),
		"queues":   route(s.queueTree),
		"line":     route(s.line),
		"nodes":    route(s.nodeMap),
		"timeline": route(s.timeline),
		"usage":    route(s.usageTable),
		"gang":     route(s.gang),
		"places":   route(s.places),
		"history":  route(s.history),
		"node":     route(s.node),
	} {
		mux.Handle("/api/"+name, withToken(token, handler))
	}
	return guard(mux)
}

func route[T any](respond func(question) answer[T]) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		q, err := parseQuestion(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(respond(q)) // It fails only if the tab has gone.
	})
}

type session struct {
	Context              string `json:"context"`
	IntervalMilliseconds int64  `json:"intervalMilliseconds"`
	// Namespace is set if the gangs are those of one.
	Namespace string `json:"namespace,omitempty"`
}

func (s *source) session(question) answer[session] {
	data := &session{Context: s.options.Context, IntervalMilliseconds: s.options.Interval.Milliseconds()}
	if line := s.scope.get().value; line != nil {
		data.Namespace = line.Namespace
	}
	return answer[session]{State: stateOK, Data: data}
}

// filter takes a queue to include those below it, as far as the user can see them.
func (s *source) filter(q question) panel.Filter {
	if q.queue == "" {
		return panel.NewFilter(q.search)
	}
	queues := []string{q.queue}
	if forest := s.queues.get().value; forest != nil {
		queues = append(queues, forest.Below(q.queue)...)
	}
	return panel.NewFilter(q.search, queues...)
}

func (s *source) queueTree(q question) answer[panel.QueueTree] {
	return answerFrom(s.queues.get(), func(f *panel.Forest) panel.QueueTree { return f.Tree(s.filter(q), q.resource, q.rows) })
}

func (s *source) line(q question) answer[panel.Gangs] {
	return answerFrom(s.gangs.get(), func(l *panel.Line) panel.Gangs { return l.Gangs(s.filter(q), q.waiting, q.reason, q.rows) })
}

func (s *source) nodeMap(q question) answer[panel.Map] {
	var line *panel.Line
	if q.search != "" {
		line = s.gangs.get().value
	}
	return answerFrom(s.nodes.get(q.label), func(f *panel.Fleet) panel.Map { return f.Map(s.filter(q), line, q.rows) })
}

func (s *source) timeline(q question) answer[panel.Timeline] {
	line := s.gangs.get()
	return answerFrom(needing(s.nodes.get(""), line), func(f *panel.Fleet) panel.Timeline { return panel.NewTimeline(line.value, f, s.filter(q), q.rows) })
}

func (s *source) usageTable(q question) answer[panel.Usage] {
	query := cluster.UsageQuery{By: q.per, Since: time.Now().UTC().AddDate(0, 0, 1-q.days).Format(time.DateOnly)}
	return answerFrom(s.usage.get(query), func(list *visibilityv1alpha1.UsageTotalList) panel.Usage {
		return panel.NewUsage(list, q.per, s.filter(q), q.rows)
	})
}

// lineOf refuses a gang of which the line could only say, untruly, that there is none.
func (s *source) lineOf(gang types.NamespacedName) reading[panel.Line] {
	line := s.gangs.get()
	if line.value != nil && line.value.Namespace != "" && line.value.Namespace != gang.Namespace {
		return reading[panel.Line]{err: fmt.Errorf("%w %s", errOutOfScope, line.value.Namespace)}
	}
	return line
}

func (s *source) gang(q question) answer[panel.GangDetail] {
	return answerFrom(s.lineOf(q.gang), func(l *panel.Line) panel.GangDetail { return l.Detail(q.gang) })
}

func (s *source) places(q question) answer[panel.Page[panel.Place]] {
	return answerFrom(needing(s.nodes.get(""), s.lineOf(q.gang)), func(f *panel.Fleet) panel.Page[panel.Place] { return f.Places(q.gang) })
}

func (s *source) history(q question) answer[visibilityv1alpha1.GangHistoryList] {
	if q.gang.Name == "" {
		return answer[visibilityv1alpha1.GangHistoryList]{State: stateError, Problem: "no gang is named"}
	}
	return answerFrom(s.histories.get(q.gang), func(list *visibilityv1alpha1.GangHistoryList) visibilityv1alpha1.GangHistoryList { return *list })
}

func (s *source) node(q question) answer[panel.NodeDetail] {
	return answerFrom(s.nodes.get(""), func(f *panel.Fleet) panel.NodeDetail { return f.Detail(q.node) })
}
