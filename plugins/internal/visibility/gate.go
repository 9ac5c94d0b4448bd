package visibility

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/lru"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

const (
	// callerHeader tells the leader for whom another replica asks. It counts only from an account with the verb relayVerb.
	callerHeader, relayVerb = "Muster-Caller", "relay"

	// Each user gets trialRate trials a second, and can save up trialBurst.
	trialRate, trialBurst = 5, 25
	// maxCallers bounds the memory. One who is forgotten starts with a full burst.
	maxCallers = 4096
)

// gate sits behind authentication and authorization, and refuses a flood of trials before any is read.
type gate struct {
	authorizer authorizer.Authorizer
	next       http.Handler

	mu      sync.Mutex
	callers *lru.Cache
}

func isTrial(req *http.Request) bool {
	info, ok := request.RequestInfoFrom(req.Context())
	return ok && info.APIGroup == trialResource.Group && info.Verb == "create" &&
		(info.Resource == trialResource.Resource || info.Resource == drainResource.Resource)
}

func (g *gate) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !isTrial(req) {
		g.next.ServeHTTP(w, req)
		return
	}
	caller, err := g.caller(req)
	if err == nil && !g.limiter(caller.GetName()).TryAccept() {
		err = apierrors.NewTooManyRequests(fmt.Sprintf("user %q has asked for more than %d trials a second: try again in a moment", caller.GetName(), trialRate), 1)
	}
	if err != nil {
		responsewriters.ErrorNegotiated(err, codecs, visibilityv1alpha1.SchemeGroupVersion, w, req)
		return
	}
	if req.Header.Get(callerHeader) != "" {
		w.Header().Set(callerHeader, "accepted")
	}
	g.next.ServeHTTP(w, req.WithContext(request.WithUser(req.Context(), caller)))
}

func (g *gate) caller(req *http.Request) (user.Info, error) {
	sender, _ := request.UserFrom(req.Context()) // No request comes this far without one.
	named := req.Header.Get(callerHeader)
	if named == "" {
		return sender, nil
	}
	decision, _, _ := g.authorizer.Authorize(req.Context(), authorizer.AttributesRecord{ // An error is no permission.
		User: sender, Verb: relayVerb, APIGroup: trialResource.Group, Resource: trialResource.Resource, ResourceRequest: true,
	})
	if decision != authorizer.DecisionAllow {
		return nil, apierrors.NewForbidden(trialResource, "", fmt.Errorf("user %q may not %s them for another", sender.GetName(), relayVerb))
	}
	var caller user.DefaultInfo
	if err := json.Unmarshal([]byte(named), &caller); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the header %s names no user: %v", callerHeader, err))
	}
	return &caller, nil
}

// nameCaller is for a request that is passed on.
func nameCaller(ctx context.Context, header http.Header) {
	caller, _ := request.UserFrom(ctx)
	named, _ := json.Marshal(user.DefaultInfo{ // Strings always encode.
		Name: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: caller.GetExtra(),
	})
	header.Set(callerHeader, string(named))
}

func (g *gate) limiter(name string) flowcontrol.PassiveRateLimiter {
	g.mu.Lock()
	defer g.mu.Unlock()
	if known, is := g.callers.Get(name); is {
		return known.(flowcontrol.PassiveRateLimiter)
	}
	limiter := flowcontrol.NewTokenBucketPassiveRateLimiter(trialRate, trialBurst)
	g.callers.Add(name, limiter)
	return limiter
}
