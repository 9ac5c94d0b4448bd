package visibility

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	apiserver "k8s.io/apiserver/pkg/server"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

var (
	gangResource    = visibilityv1alpha1.SchemeGroupVersion.WithResource("gangs").GroupResource()
	historyResource = visibilityv1alpha1.SchemeGroupVersion.WithResource("ganghistories").GroupResource()
	usageResource   = visibilityv1alpha1.SchemeGroupVersion.WithResource("usagetotals").GroupResource()
	nodeResource    = visibilityv1alpha1.SchemeGroupVersion.WithResource("nodeusages").GroupResource()
	trialResource   = visibilityv1alpha1.SchemeGroupVersion.WithResource("trials").GroupResource()
	drainResource   = visibilityv1alpha1.SchemeGroupVersion.WithResource("draintrials").GroupResource()
	scheme          = newScheme()
	codecs          = serializer.NewCodecFactory(scheme)
)

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	version := visibilityv1alpha1.SchemeGroupVersion
	utilruntime.Must(visibilityv1alpha1.AddToScheme(s))
	utilruntime.Must(s.SetVersionPriority(version))
	utilruntime.Must(s.AddFieldLabelConversionFunc(version.WithKind("Gang"), checkField))
	utilruntime.Must(s.AddFieldLabelConversionFunc(version.WithKind("QueueView"), onlyFields(queueViewResource, nameField)))
	utilruntime.Must(s.AddFieldLabelConversionFunc(version.WithKind("GangHistory"), onlyFields(historyResource, nameField, namespaceField)))
	utilruntime.Must(s.AddFieldLabelConversionFunc(version.WithKind("UsageTotal"), onlyFields(usageResource, byField, sinceField, untilField)))
	utilruntime.Must(s.AddFieldLabelConversionFunc(version.WithKind("NodeUsage"), onlyFields(nodeResource, byField, nameField)))
	// What is created is decoded to the internal version.
	s.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}, &visibilityv1alpha1.Trial{}, &visibilityv1alpha1.DrainTrial{})
	// Request options, errors and discovery are all written in the core version.
	metav1.AddToGroupVersion(s, schema.GroupVersion{Version: "v1"})
	return s
}

func apiGroup(gangs *gangStorage, cfg Config) *apiserver.APIGroupInfo {
	group := apiserver.NewDefaultAPIGroupInfo(gangResource.Group, scheme, metav1.ParameterCodec, codecs)
	group.NegotiatedSerializer = withoutProtobuf{group.NegotiatedSerializer}
	asking := &inquirer{cfg.Board, cfg.Desk, cfg.Authorization.Authorizer}
	group.VersionedResourcesStorageMap[visibilityv1alpha1.SchemeGroupVersion.Version] = map[string]rest.Storage{
		gangResource.Resource:      gangs,
		queueViewResource.Resource: &queueStorage{gangs, cfg.Namespaces},
		historyResource.Resource:   &historyStorage{cfg.Record},
		usageResource.Resource:     &usageStorage{cfg.Record},
		nodeResource.Resource:      nodeStorage{asking},
		trialResource.Resource:     trialStorage{asking},
		drainResource.Resource:     drainStorage{asking},
	}
	return &group
}

// withoutProtobuf lets a client that prefers protobuf, which a Gang does not have, fall back to JSON.
type withoutProtobuf struct{ runtime.NegotiatedSerializer }

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
}
