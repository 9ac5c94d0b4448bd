// Package manifest reads the files that a user names with -f.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

// Object is one Kubernetes object, never a list.
type Object struct {
	metav1.TypeMeta
	// Name is empty if the object has only a generateName, or nothing.
	Name      string
	Namespace string
	// JSON always has the apiVersion and the kind, also for an item of a typed list.
	JSON   json.RawMessage
	Source Source
}

// Source is where an object was read. Its numbers count from 1.
type Source struct {
	File     string
	Document int
	// Item is 0 outside a list.
	Item int
}

// String reads like "queues.yaml, document 2, item 3".
func (s Source) String() string {
	if s.Item == 0 {
		return fmt.Sprintf("%s, document %d", s.File, s.Document)
	}
	return fmt.Sprintf("%s, document %d, item %d", s.File, s.Document, s.Item)
}

// Read returns the objects of YAML or JSON files, in order. As for kubectl, "-" is standard input, and a directory
// stands for the manifests in it. An empty file or list is no error.
func Read(paths []string, stdin io.Reader) ([]Object, error) {
	var objects []Object
	for _, path := range paths {
		found, err := readPath(path, stdin)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func readPath(path string, stdin io.Reader) ([]Object, error) {
	if path == "-" {
		return readStream("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return readStream(path, file)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	return Read(paths, stdin)
}

// lineEnds is for a lone CR, which ends a line in YAML, but not for the reader that finds the documents.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func readStream(name string, stream io.Reader) ([]Object, error) {
	text, err := io.ReadAll(transform.NewReader(stream, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	parts := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(lineEnds.Replace(string(text)))))
	var objects []Object
	next := Source{File: name, Document: 1}
	for {
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", next, err)
		}
		documents, err := toJSON(part)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", next, err)
		}
		for _, document := range documents {
			found, err := flatten(document, metav1.TypeMeta{}, next)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
			next.Document++
		}
	}
}

// toJSON takes what stands between two lines of ---: any number of JSON values, or one YAML document.
func toJSON(part []byte) ([]json.RawMessage, error) {
	var values []json.RawMessage
	for decoder := json.NewDecoder(bytes.NewReader(part)); ; {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return yamlToJSON(part)
		}
		if repeated, _ := kjson.UnmarshalStrict(value, new(any), kjson.DisallowDuplicateFields); len(repeated) > 0 {
			return nil, repeated[0]
		}
		values = append(values, value)
	}
}

// yamlToJSON refuses what Kubernetes' own decoder would lose without a word. Two outputs of kubectl in one file,
// with no --- between them, are one document that has each key twice.
func yamlToJSON(part []byte) ([]json.RawMessage, error) {
	decoder := kyaml.NewDecoder(bytes.NewReader(part))
	switch err := decoder.Decode(new(any)); {
	case errors.Is(err, io.EOF):
		return nil, nil
	case err != nil && strings.Contains(err.Error(), "already defined"):
		first, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:\n  "), "\n")
		return nil, fmt.Errorf("%s: remove one, or put a line of --- between two objects", first)
	case err != nil:
		return nil, err
	}
	if err := decoder.Decode(new(any)); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the end of the object: put a line of --- between two objects")
	}
	document, err := yaml.YAMLToJSON(part)
	if err != nil || string(document) == "null" {
		return nil, err
	}
	return []json.RawMessage{document}, nil
}

// flatten gives an object the implied type if it states none, as the API server leaves it out within a typed list.
func flatten(document json.RawMessage, implied metav1.TypeMeta, from Source) ([]Object, error) {
	if !utilyaml.IsJSONBuffer(document) {
		return nil, fmt.Errorf("%s: expected a Kubernetes object in YAML or JSON, found %.40s", from, document)
	}
	var head struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
		Items json.RawMessage `json:"items"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &head); err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	kind := metav1.TypeMeta{APIVersion: cmp.Or(head.APIVersion, implied.APIVersion), Kind: cmp.Or(head.Kind, implied.Kind)}
	switch {
	case kind.Kind == "":
		return nil, fmt.Errorf("%s: the object has no kind", from)
	case kind.APIVersion == "":
		return nil, fmt.Errorf("%s: the %s has no apiVersion", from, kind.Kind)
	case strings.HasSuffix(kind.Kind, "List") && head.Items != nil:
		return flattenList(head.Items, kind, from)
	case kind != head.TypeMeta:
		document = withType(document, kind)
	}
	return []Object{{TypeMeta: kind, Name: head.Metadata.Name, Namespace: head.Metadata.Namespace, JSON: document, Source: from}}, nil
}

func flattenList(list json.RawMessage, kind metav1.TypeMeta, from Source) ([]Object, error) {
	var items []json.RawMessage
	if json.Unmarshal(list, &items) != nil {
		return nil, fmt.Errorf("%s: items must be a list, found %.40s", from, list)
	}
	var implied metav1.TypeMeta
	if kind.Kind != "List" {
		implied = metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: strings.TrimSuffix(kind.Kind, "List")}
	}
	var objects []Object
	for i, item := range items {
		from.Item = i + 1
		found, err := flatten(item, implied, from)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// withType cannot fail on a document that has been decoded as an object once.
func withType(document json.RawMessage, kind metav1.TypeMeta) json.RawMessage {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(document, &fields)
	fields["apiVersion"], _ = json.Marshal(kind.APIVersion)
	fields["kind"], _ = json.Marshal(kind.Kind)
	typed, _ := json.Marshal(fields)
	return typed
}
