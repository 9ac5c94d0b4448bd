package visibility

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/plugins/internal/board"
)

const (
	// relayedHeader stops a request from going round between replicas that each take the other for the leader.
	relayedHeader = "Muster-Relayed"
	relayTimeout  = 20 * time.Second
)

var leadersResources = []string{gangResource.Resource, historyResource.Resource, usageResource.Resource, queueViewResource.Resource, nodeResource.Resource}

// relay sits behind authentication and authorization. On a replica with no snapshot
// it asks the leader the caller's very question, so that all replicas answer alike.
type relay struct {
	board    *board.Board
	replicas *directory
	local    http.Handler
}

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if r.board.Latest() != nil || !needsLeader(req) || req.Header.Get(relayedHeader) != "" {
		r.local.ServeHTTP(w, req)
		return
	}
	leader, err := r.replicas.findLeader(req.Context())
	if err != nil {
		refuse(w, req, err.Error())
		return
	}
	ctx, cancel := context.WithTimeout(req.Context(), relayTimeout)
	defer cancel()
	leader.proxy().ServeHTTP(w, req.WithContext(ctx))
}

func needsLeader(req *http.Request) bool {
	info, ok := request.RequestInfoFrom(req.Context())
	return isTrial(req) || ok && info.APIGroup == gangResource.Group && slices.Contains(leadersResources, info.Resource) &&
		info.Subresource == "" && (info.Verb == "get" || info.Verb == "list")
}

func (p *peer) proxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: p.transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "https", p.address, ""
			// None of the caller's credentials go on, nor any request to impersonate.
			r.Out.Header = http.Header{"Accept": r.In.Header["Accept"], relayedHeader: {"true"}}
			if isTrial(r.In) {
				r.Out.Header["Content-Type"] = r.In.Header["Content-Type"]
				nameCaller(r.In.Context(), r.Out.Header)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			// A trial may be forbidden to its caller, which the leader says in the words that the caller should get.
			forbidden := response.StatusCode == http.StatusForbidden && response.Header.Get(callerHeader) == ""
			if response.StatusCode == http.StatusUnauthorized || forbidden {
				return fmt.Errorf("it answered %s: the scheduler's own account must be able to authenticate there, to get and list %s, "+
					"and to do what the chart allows it with the group's other resources", response.Status, gangResource)
			}
			response.Header.Del(callerHeader)
			// This replica has set its own.
			response.Header.Del("Audit-Id")
			response.Header.Del("Cache-Control")
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, req *http.Request, err error) {
			refuse(w, req, fmt.Sprintf("this replica does not lead, and cannot read from the last leader at %s: %v", p.address, err))
		},
	}
}

func refuse(w http.ResponseWriter, req *http.Request, cause string) {
	responsewriters.ErrorNegotiated(unavailable(cause), codecs, visibilityv1alpha1.SchemeGroupVersion, w, req)
}
