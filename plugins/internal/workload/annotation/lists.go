package annotation

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/plugins/internal/core/cluster"
)

const (
	// mostEntries bounds a list of roles, and mostLevels one of topology keys.
	mostEntries = 256
	mostLevels  = 8
)

// Counts is one Count for the gang, or else one for each of some roles.
type Counts struct {
	Count
	ByRole map[string]Count
}

// Relative reports whether any count is a percentage.
func (c Counts) Relative() bool {
	for _, count := range c.ByRole {
		if count.Percent > 0 {
			return true
		}
	}
	return c.Percent > 0
}

// RoleName is how a role is compared. Operators write "Worker" in their objects and "worker" on its pods.
func RoleName(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// Role returns the role that a pod or a template states for itself, if any.
func Role(meta *metav1.ObjectMeta) string {
	if label := meta.Labels[v1alpha1.RoleKey]; label != "" {
		return RoleName(label)
	}
	return RoleName(meta.Annotations[v1alpha1.RoleKey])
}

// ValidRole reports whether a list could name the role.
func ValidRole(name string) bool { return name != "" && len(validation.IsValidLabelValue(name)) == 0 }

// entries splits a list at its commas, and drops what is blank.
func entries(text string) (list []string) {
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			list = append(list, entry)
		}
	}
	return list
}

func parseMinimums(text string) (Counts, error) { return parseCounts(text, ParseCount) }

func parseGroupSizes(text string) (Counts, error) { return parseCounts(text, parseGroupSize) }

func parseGroupSize(text string) (Count, error) {
	if count, err := ParseCount(text); err == nil && count.Pods > 0 {
		return count, nil
	}
	return Count{}, fmt.Errorf("must be a positive integer of at most %d", cluster.MaxMinimum)
}

func parseCounts(text string, parse func(string) (Count, error)) (Counts, error) {
	if !strings.Contains(text, "=") {
		count, err := parse(text)
		if err != nil && strings.ContainsAny(text, ":,") {
			err = fmt.Errorf(`%w; for roles, write "prefill=2,decode=4"`, err)
		}
		return Counts{Count: count}, err
	}
	list := entries(text)
	if len(list) > mostEntries {
		return Counts{}, fmt.Errorf("must not name more than %d roles", mostEntries)
	}
	byRole := make(map[string]Count, len(list))
	for _, entry := range list {
		name, number, paired := strings.Cut(entry, "=")
		if name = RoleName(name); !paired || !ValidRole(name) || strings.Contains(number, "=") {
			return Counts{}, fmt.Errorf(`must be pairs with commas between them, such as "prefill=2,decode=4", but has %s`, Quoted(entry))
		}
		if _, twice := byRole[name]; twice {
			return Counts{}, fmt.Errorf("must not name the role %q twice", name)
		}
		count, err := parse(number)
		if err != nil {
			return Counts{}, fmt.Errorf("for the role %q %w", name, err)
		}
		byRole[name] = count
	}
	return Counts{ByRole: byRole}, nil
}

// parseRoles sorts them, so that members may list them in any order.
func parseRoles(text string) ([]string, error) {
	names := entries(RoleName(text))
	if len(names) == 0 || len(names) > mostEntries || slices.ContainsFunc(names, func(name string) bool { return !ValidRole(name) }) {
		return nil, fmt.Errorf(`must be up to %d roles with commas between them, such as "prefill,decode"`, mostEntries)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func parseLabelKeys(text string) ([]string, error) {
	keys := entries(text)
	if len(keys) > mostLevels {
		return nil, fmt.Errorf("must not have more than %d keys", mostLevels)
	}
	notKeys := errors.New("must be the key of a node label, such as topology.kubernetes.io/zone, or several with commas, the widest first")
	if len(keys) == 0 {
		return nil, notKeys
	}
	for i, key := range keys {
		if _, err := parseLabelKey(key); err != nil {
			return nil, notKeys
		}
		if slices.Contains(keys[:i], key) {
			return nil, fmt.Errorf("must not have the key %q twice", key)
		}
	}
	return keys, nil
}
