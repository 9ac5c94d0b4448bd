package scheduler

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"

	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/operator"
)

// args is the plugin's entry in a profile's pluginConfig.
type args struct {
	metav1.TypeMeta `json:",inline"`
	// StartTimeout is how long a placed gang may take until all members have their volumes and devices.
	// It doubles with each further try.
	StartTimeout metav1.Duration `json:"startTimeout"`
	// MaxGracePeriod is the longest that a victim gets to exit, whatever its own grace period.
	MaxGracePeriod metav1.Duration `json:"maxGracePeriod"`
	// StuckAfter is how long past its grace period a pod may take before nobody counts on its exit.
	StuckAfter metav1.Duration `json:"stuckAfter"`
	// SystemNamespaces are those, beside kube-system, whose pods of a system priority class are never victims.
	SystemNamespaces []string `json:"systemNamespaces"`
	// CountEvictions lets a Job count the evicted pods of this profile, as it counts any that are deleted.
	CountEvictions bool `json:"countEvictions"`
	// PoolLabels has the node labels of which the first that a node has names its pool. It is nil unless it is stated.
	PoolLabels []string `json:"poolLabels"`
	// WorkloadKinds describes the operators' objects that are read beside those that are built in.
	WorkloadKinds []operator.Description `json:"workloadKinds"`
}

const knownArgs = `there are startTimeout, maxGracePeriod and stuckAfter, each a duration such as "15s"; ` +
	`systemNamespaces and poolLabels, each a list of names; countEvictions, true or false; ` +
	`and workloadKinds, a list with apiVersion, kind, resource, nameLabel, roleLabel, indexLabel, suspend and roles, ` +
	`which have name, replicas, template, leads and later`

const defaultStartTimeout, longestStartTimeout = 15 * time.Second, time.Hour

func decodeArgs(object runtime.Object) (args, error) {
	defaults := engine.DefaultSettings()
	decoded := args{
		StartTimeout:   metav1.Duration{Duration: defaultStartTimeout},
		MaxGracePeriod: metav1.Duration{Duration: defaults.MaxGracePeriod}, StuckAfter: metav1.Duration{Duration: defaults.StuckAfter},
	}
	if raw, given := object.(*runtime.Unknown); given && raw != nil && len(raw.Raw) > 0 {
		unknown, err := kjson.UnmarshalStrict(raw.Raw, &decoded)
		if err = errors.Join(append(unknown, err)...); err != nil {
			return args{}, fmt.Errorf("args %s: %w; %s", raw.Raw, err, knownArgs)
		}
	}
	if timeout := decoded.StartTimeout.Duration; timeout <= 0 || timeout > longestStartTimeout {
		return args{}, fmt.Errorf("args: startTimeout is %s, but must be above 0s and at most %s", timeout, longestStartTimeout)
	}
	if grace := decoded.MaxGracePeriod.Duration; grace < time.Second {
		return args{}, fmt.Errorf("args: maxGracePeriod is %s, but must be at least 1s", grace)
	}
	if margin := decoded.StuckAfter.Duration; margin < time.Second {
		return args{}, fmt.Errorf("args: stuckAfter is %s, but must be at least 1s", margin)
	}
	for i, name := range decoded.SystemNamespaces {
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
			return args{}, fmt.Errorf("args: systemNamespaces[%d] is %q, which is no namespace's name: %s", i, name, problems[0])
		}
	}
	for i, key := range decoded.PoolLabels {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return args{}, fmt.Errorf("args: poolLabels[%d] is %q, which is no label's key: %s", i, key, problems[0])
		}
	}
	if _, err := operator.NewKinds(decoded.WorkloadKinds); err != nil {
		return args{}, fmt.Errorf("args: workloadKinds%w", err)
	}
	return decoded, nil
}

// workloadKinds has those of all profiles, since they share the informers.
func workloadKinds(profiles map[string]args) (operator.Kinds, error) {
	var all []operator.Description
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		for _, kind := range profiles[name].WorkloadKinds {
			i := slices.IndexFunc(all, func(other operator.Description) bool { return strings.EqualFold(other.Kind, kind.Kind) })
			if i < 0 {
				all = append(all, kind)
			} else if !reflect.DeepEqual(all[i], kind) {
				return operator.Kinds{}, fmt.Errorf("args: workloadKinds in profile %q describes %s otherwise than an earlier profile does", name, kind.Kind)
			}
		}
	}
	return operator.NewKinds(all)
}

// settings is for the core that all profiles share, so it takes the strictest of them. A node can be in only one pool.
func settings(profiles map[string]args) (engine.Settings, error) {
	all := engine.Settings{MaxGracePeriod: math.MaxInt64, StuckAfter: math.MaxInt64, PoolLabels: engine.DefaultSettings().PoolLabels}
	var statedBy string
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		a := profiles[name]
		all.MaxGracePeriod, all.StuckAfter = min(all.MaxGracePeriod, a.MaxGracePeriod.Duration), min(all.StuckAfter, a.StuckAfter.Duration)
		if a.PoolLabels == nil {
			continue
		}
		if statedBy != "" && !slices.Equal(all.PoolLabels, a.PoolLabels) {
			return all, fmt.Errorf("args: poolLabels is %q in profile %q and %q in profile %q, but must be the same in all",
				all.PoolLabels, statedBy, a.PoolLabels, name)
		}
		all.PoolLabels, statedBy = a.PoolLabels, name
	}
	return all, nil
}
