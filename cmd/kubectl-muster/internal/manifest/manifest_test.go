package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const (
	yamlA = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
	yamlB = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: b\n  namespace: ns\n"
	jsonA = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}`
	jsonB = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"b","namespace":"ns"}}`
)

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	plain := yamlA + "---\n" + yamlB
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for form, text := range map[string]string{
		"documents":       plain,
		"empty documents": "---\n# nothing\n---\n" + yamlA + "--- # next\n\n---\n" + yamlB + "...\n---\n",
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16":          utf16,
		"JSON stream":     jsonA + "\n" + jsonB,
		"JSON and YAML":   jsonA + "\n---\n" + yamlB,
		"list":            `{"apiVersion":"v1","kind":"List","items":[` + jsonA + "," + jsonB + "]}",
		"empty list":      "{apiVersion: v1, kind: List, items: []}\n---\n" + plain,
		"typed list":      "{apiVersion: v1, kind: PodList, items: [{metadata: {name: a}}, {metadata: {name: b, namespace: ns}}]}",
		"merged anchor":   "{apiVersion: v1, kind: PodList, items: [{metadata: &m {name: a}}, {metadata: {<<: *m, name: b, namespace: ns}}]}",
	} {
		objects, err := Read([]string{"-"}, strings.NewReader(text))
		var got []string
		for _, o := range objects {
			got = append(got, fmt.Sprintf("%s %s %s/%s %s", o.APIVersion, o.Kind, o.Namespace, o.Name, o.JSON))
		}
		if diff := cmp.Diff([]string{"v1 Pod /a " + jsonA, "v1 Pod ns/b " + jsonB}, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", form, err, diff)
		}
	}
}

func TestFilesAndDirectoriesAreReadInOrder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"1.yaml": yamlA + "---\n{apiVersion: v1, kind: List, items: [" + jsonB + "]}", "2.json": jsonA, "notes.txt": "?"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	objects, err := Read([]string{filepath.Join(dir, "2.json"), "-", dir}, strings.NewReader(yamlA))
	var got []string
	for _, object := range objects {
		got = append(got, filepath.Base(object.Source.String()))
	}
	want := []string{"2.json, document 1", "standard input, document 1", "1.yaml, document 1", "1.yaml, document 2, item 1", "2.json, document 1"}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		yamlA + yamlB:                               `document 1: line 5: mapping key "apiVersion" already defined at line 1: remove one, or put a line of ---`,
		`{"kind":"A","kind":"B"}`:                   `duplicate field "kind"`,
		"{kind: A}\n{kind: B}":                      "more follows",
		yamlA + "---\nkind: [":                      "document 2: yaml: line 1",
		"NAME   AGE\nteam   3d":                     `expected a Kubernetes object in YAML or JSON, found "NAME`,
		"apiVersion: v1":                            "has no kind",
		"kind: Pod":                                 "the Pod has no apiVersion",
		"{apiVersion: v1, kind: List, items: 3}":    "items must be a list, found 3",
		"{apiVersion: v1, kind: List, items: [{}]}": "item 1: the object has no kind",
		"{kind: Pod, metadata: {name: 7}}":          "metadata.name",
	} {
		if _, err := Read([]string{"-"}, strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
