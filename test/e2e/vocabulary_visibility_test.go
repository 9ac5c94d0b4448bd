package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// schedulerClient trusts any certificate, since schedulers make their own.
var schedulerClient = &http.Client{
	Timeout:   patience,
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

// Fetch is the administrator's GET from one of the scheduler's ports.
func (c *testCluster) Fetch(url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Config.BearerToken)
	response, err := schedulerClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, err
}

func fetchVisibility[T any](c *testCluster, path string) (object T, _ error) {
	body, err := c.Fetch(c.Scheduler.VisibilityURL() + "/apis/" + visibilityv1alpha1.SchemeGroupVersion.String() + path)
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object, err
}

// FindGang asks the visibility API once.
func (c *testCluster) FindGang(w *workload) (visibilityv1alpha1.Gang, error) {
	return fetchVisibility[visibilityv1alpha1.Gang](c, "/namespaces/"+w.Namespace+"/gangs/"+w.Gang)
}

// Gang waits until the visibility API has the workload's gang and its status passes the tests, and returns that.
func (c *testCluster) Gang(w *workload, tests ...func(visibilityv1alpha1.GangStatus) bool) (status visibilityv1alpha1.GangStatus) {
	c.t.Helper()
	c.Eventually(func() error {
		gang, err := c.FindGang(w)
		if err != nil {
			return err
		}
		status = gang.Status
		for _, test := range tests {
			if !test(status) {
				return fmt.Errorf("%s is not as wanted: %+v", w, status)
			}
		}
		return nil
	})
	return status
}

// atPosition is a test for Gang.
func atPosition(n int32) func(visibilityv1alpha1.GangStatus) bool {
	return func(s visibilityv1alpha1.GangStatus) bool { return s.Position == n }
}

// Gangs lists the gangs of all namespaces.
func (c *testCluster) Gangs() []visibilityv1alpha1.Gang {
	c.t.Helper()
	var list visibilityv1alpha1.GangList
	c.Eventually(func() (err error) {
		list, err = fetchVisibility[visibilityv1alpha1.GangList](c, "/gangs")
		return err
	})
	return list.Items
}
