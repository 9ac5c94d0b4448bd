package workload

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var dawn = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// aPod takes annotations as "key: value".
func aPod(annotations ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p", CreationTimestamp: metav1.NewTime(dawn)}}
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, ": ")
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	return pod
}
