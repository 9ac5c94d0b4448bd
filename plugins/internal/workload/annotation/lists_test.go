package annotation

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"muster.dev/muster/plugins/internal/core/cluster"
)

func (c Count) String() string {
	if c.Percent > 0 {
		return fmt.Sprintf("%d%%", c.Percent)
	}
	return fmt.Sprint(c.Pods)
}

func canonical(c Counts) string {
	if c.ByRole == nil {
		return c.String()
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(c.ByRole)) {
		pairs = append(pairs, name+"="+c.ByRole[name].String())
	}
	return strings.Join(pairs, ",")
}

// says checks a canonical value, or after "!" a part of the error.
func says(t *testing.T, text, got string, err error, want string) {
	t.Helper()
	if cause, refused := strings.CutPrefix(want, "!"); refused != (err != nil) || refused && !strings.Contains(err.Error(), cause) || !refused && got != want {
		t.Errorf("%q gives %q (%v), want %q", text, got, err, want)
	}
}

var minimumsByRole = map[string]string{
	"4":                               "4",
	"prefill=2,decode=4":              "decode=4,prefill=2",
	" Prefill = 2 ,\n decode = ALL, ": "decode=100%,prefill=2",
	"a.b_c=50%":                       "a.b_c=50%",
	"prefill=2 decode=4":              "!with commas between them",
	"prefill=2;decode=4":              "!with commas between them",
	"prefill:2,decode:4":              `!for roles, write "prefill=2,decode=4"`,
	"4,decode=2":                      `!but has "4"`,
	"=2":                              `!but has "=2"`,
	"decode=":                         `!for the role "decode" must be a positive integer`,
	"decode=0":                        `!for the role "decode" must be a positive integer`,
	"decode=200%":                     "!above 100%",
	"decode=1,Decode=2":               `!"decode" twice`,
	strings.Repeat("a=1,", 257):       "!more than 256 roles",
}

var groupSizes = map[string]string{
	" 16\n": "16", "decode=4, prefill=2,": "decode=4,prefill=2",
	"": "!positive", "0": "!positive", "all": "!positive", "50%": "!positive", "100001": "!at most 100000", "decode=all": `!for the role "decode"`,
}

func TestCountsByRole(t *testing.T) {
	for text, want := range minimumsByRole {
		got, err := parseMinimums(text)
		says(t, text, canonical(got), err, want)
	}
	for text, want := range groupSizes {
		got, err := parseGroupSizes(text)
		says(t, text, canonical(got), err, want)
	}
}

func FuzzCountsByRole(f *testing.F) {
	for _, texts := range []map[string]string{minimumsByRole, groupSizes} {
		for text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseMinimums(text)
		if size, sizeErr := parseGroupSizes(text); sizeErr == nil && (size.Relative() || !reflect.DeepEqual(size, got)) {
			t.Errorf("%q is the group size %+v, and the minimum %+v (%v)", text, size, got, err)
		}
		if err != nil {
			return
		}
		if (got.Count == Count{}) == (len(got.ByRole) == 0) {
			t.Errorf("%q gives %+v, which is not either plain or by role", text, got)
		}
		for name, count := range got.ByRole {
			if !ValidRole(name) || RoleName(name) != name || count.Of(7) > cluster.MaxMinimum {
				t.Errorf("%q gives %+v for the role %q", text, count, name)
			}
		}
		for _, same := range []string{canonical(got), " " + strings.ToUpper(canonical(got)) + "\n"} {
			if again, err := parseMinimums(same); !reflect.DeepEqual(again, got) {
				t.Errorf("%q is %+v, but %q is %+v (%v)", text, got, same, again, err)
			}
		}
	})
}

var lists = []struct{ text, roles, keys string }{
	{"worker", "worker", "worker"},
	{" Prefill, decode,\n", "decode prefill", "Prefill decode"},
	{"example.com/block,example.com/rack", "!roles with commas", "example.com/block example.com/rack"},
	{"a,b,a", "a b", `!"a" twice`},
	{"a b", "!roles with commas", "!several with commas"},
	{" , ", "!roles with commas", "!the key of a node label"},
	{"a,b,c,d,e,f,g,h,i", "a b c d e f g h i", "!more than 8"},
}

func TestLists(t *testing.T) {
	for _, want := range lists {
		roles, err := parseRoles(want.text)
		says(t, want.text, strings.Join(roles, " "), err, want.roles)
		keys, err := parseLabelKeys(want.text)
		says(t, want.text, strings.Join(keys, " "), err, want.keys)
	}
}

func FuzzLists(f *testing.F) {
	for _, list := range lists {
		f.Add(list.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) ([]string, error){parseRoles, parseLabelKeys} {
			if got, err := parse(text); err == nil {
				if again, err := parse(strings.Join(got, " , ") + ","); len(got) == 0 || !slices.Equal(again, got) {
					t.Errorf("%q is %q, which is %q (%v)", text, got, again, err)
				}
			}
		}
		keys, _ := parseLabelKeys(text)
		for _, key := range keys {
			if _, err := labels.ValidatedSelectorFromSet(labels.Set{key: "a"}); err != nil {
				t.Errorf("%q is accepted, but no node can have the label %q: %v", text, key, err)
			}
		}
	})
}
