package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	visibility "muster.dev/muster/apis/visibility/v1alpha1"
)

const trialsPerSecond = 50

// keepTrying asks what would become of a gang of 64 at a steady rate, however slow the answers, until stop is called.
func (t *trial) keepTrying(ctx context.Context) (stop func() error, _ error) {
	m, err := t.mould(ctx, batch{name: "tried", gangs: 1, members: 64, gpus: 1})
	if err != nil {
		return nil, err
	}
	owner := m.all()[0].owner
	owner.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	question := &visibility.Trial{Spec: visibility.TrialSpec{Objects: []runtime.RawExtension{{Object: owner}}}}
	question.SetGroupVersionKind(visibility.SchemeGroupVersion.WithKind("Trial"))
	body, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	var answered atomic.Int64
	var asking errgroup.Group
	flood, end := context.WithCancel(ctx)
	asking.Go(func() error {
		for sleepUntil(flood, time.Now().Add(time.Second/trialsPerSecond)) == nil {
			asking.Go(func() error { return t.try(ctx, body, &answered) })
		}
		return nil
	})
	return func() error {
		end()
		err := asking.Wait()
		if t.Figures[trialsAnswered] = float64(answered.Load()); answered.Load() == 0 {
			err = errors.Join(err, errors.New("no trial was answered"))
		}
		return err
	}, nil
}

func (t *trial) try(ctx context.Context, body []byte, answered *atomic.Int64) error {
	url := fmt.Sprintf("%s/apis/%s/namespaces/%s/trials", t.scheduler.VisibilityURL(), visibility.SchemeGroupVersion, namespace)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	response, err := t.web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusCreated:
		answered.Add(1)
	case http.StatusTooManyRequests:
	default:
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}
