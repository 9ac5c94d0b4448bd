package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1alpha1 "muster.dev/muster/apis/v1alpha1"
)

const queuesPath = "/apis/muster.dev/v1alpha1/queues"

// listServer has the queue q below org, and in namespace a the gangs job-paper and job-other. Namespace closed is forbidden.
type listServer struct {
	list            []string
	version, writes int
	// meanwhile is another user's entry, which is added between the first read and the first write.
	meanwhile string
	oldCRD    bool
}

func (s *listServer) queue() string {
	queue, _ := json.Marshal(musterv1alpha1.Queue{
		ObjectMeta: metav1.ObjectMeta{Name: "q", ResourceVersion: strconv.Itoa(s.version)}, Spec: musterv1alpha1.QueueSpec{Parent: "org", Expedite: s.list},
	})
	return string(queue)
}

func (s *listServer) patch(w http.ResponseWriter, req *http.Request) {
	if s.meanwhile != "" {
		s.list, s.version, s.meanwhile = append(s.list, s.meanwhile), s.version+1, ""
	}
	var patch musterv1alpha1.Queue
	if err := json.NewDecoder(req.Body).Decode(&patch); err != nil || patch.ResourceVersion != strconv.Itoa(s.version) {
		failing(http.StatusConflict, "it has changed")(w, req)
		return
	}
	if s.version, s.writes = s.version+1, s.writes+1; !s.oldCRD {
		s.list = patch.Spec.Expedite
	}
	serving(s.queue())(w, req)
}

func (s *listServer) routes() routes {
	return routes{
		"/":      failing(http.StatusForbidden, "not for you"),
		podsPath: serving(`{kind: PodList, apiVersion: v1}`),
		"/apis/batch/v1/namespaces/a/jobs/deleted": failing(http.StatusNotFound, "no such Job"),
		gangsPath: func(w http.ResponseWriter, req *http.Request) {
			var gangs string
			if name := strings.TrimPrefix(req.FormValue("fieldSelector"), "metadata.name="); name == "job-paper" || name == "job-other" {
				gangs = fmt.Sprintf("{metadata: {name: %s, namespace: a}, status: {queue: q, phase: Pending}}", name)
			}
			serving("items: ["+gangs+"]")(w, req)
		},
		queuesPath: func(w http.ResponseWriter, req *http.Request) {
			serving("items: [{metadata: {name: org}}, {metadata: {name: apart}}, "+s.queue()+"]")(w, req)
		},
		"GET " + queuesPath + "/q":   func(w http.ResponseWriter, req *http.Request) { serving(s.queue())(w, req) },
		"PATCH " + queuesPath + "/q": s.patch,
	}
}

func (s *listServer) has(t *testing.T, writes int, want ...string) {
	t.Helper()
	if s.writes != writes || !slices.Equal(s.list, want) {
		t.Errorf("after %d writes the list is %v, want %d and %v", s.writes, s.list, writes, want)
	}
}

func TestExpediteKeepsOthersEditsAndDropsWhatIsGone(t *testing.T) {
	s := &listServer{list: []string{"a/job-done", "closed/job-x"}, meanwhile: "a/job-other"}
	s.routes().expect(t, "kubectl-muster expedite job/paper", 0, "a/job-paper is expedited in queue q, as number 3 of 3", "since they are gone: a/job-done.")
	s.routes().expect(t, "kubectl-muster expedite job paper", 0, "was already expedited")
	s.has(t, 1, "closed/job-x", "a/job-other", "a/job-paper")

	s.routes().expect(t, "kubectl-muster expedite job/paper --undo", 0, "a/job-paper is no longer expedited in queue q")
	s.routes().expect(t, "kubectl-muster expedite job/paper --undo", 0, "job/paper is not expedited")
	s.has(t, 2, "closed/job-x", "a/job-other")
}

func TestExpediteIsUndoneForAWorkloadThatIsGone(t *testing.T) {
	s := &listServer{list: []string{"a/job-deleted"}}
	s.routes().expect(t, "kubectl-muster expedite job/deleted", 1, "no such Job")
	s.routes().expect(t, "kubectl-muster expedite jobs/deleted --undo", 0, "no longer expedited")
	s.has(t, 1)
}

func TestExpediteSaysWhyItCannot(t *testing.T) {
	s := &listServer{oldCRD: true}
	for line, want := range map[string]string{
		"expedite":                         "name a workload, as in: kubectl muster expedite",
		"expedite gang/typo":               `no gang "typo"`,
		"expedite job/paper --queue apart": `job-paper is in queue "q", which is not below a queue "apart"`,
		"expedite job/paper --queue org":   `edits queue "org", which takes the rights to get and patch it`,
		"expedite job/paper":               "has no spec.expedite",
	} {
		s.routes().expect(t, "kubectl-muster "+line, 1, want)
	}
	for i := range musterv1alpha1.MaxExpedited {
		s.list = append(s.list, fmt.Sprint("closed/job-", i))
	}
	s.routes().expect(t, "kubectl-muster expedite job/paper", 1, "the most is 256")
}
