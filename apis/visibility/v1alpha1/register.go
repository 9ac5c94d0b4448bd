package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SchemeGroupVersion is the group and version of the types in this package.
var SchemeGroupVersion = schema.GroupVersion{Group: "visibility.muster.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&Gang{}, &GangList{},
		&GangHistory{}, &GangHistoryList{},
		&UsageTotal{}, &UsageTotalList{},
		&QueueView{}, &QueueViewList{},
		&NodeUsage{}, &NodeUsageList{},
		&Trial{}, &DrainTrial{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
