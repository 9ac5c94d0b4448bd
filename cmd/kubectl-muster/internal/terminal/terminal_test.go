package terminal

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain "größe" 漢字 \d`: `plain "größe" 漢字 \d`,
		"\x1b[2J\u009b":       `\x1b[2J\u009b`,
		"a\tb\r\nc\x7f":       `a\tb\r\nc\x7f`,
		"\u202eright to left": `\u202eright to left`,
		"\x9b":                "\ufffd",
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestEscapedJSONMeansTheSameAndHasNoControls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom(nil, unicode.Cc, unicode.Cf, unicode.Co, unicode.Z, unicode.Latin)).Draw(t, "text")
		document, _ := json.Marshal(text)
		escaped := EscapeJSON(document)
		if strings.ContainsFunc(string(escaped), func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
			t.Fatalf("%q has a control character", escaped)
		}
		var fromJSON, fromYAML string
		if err := json.Unmarshal(escaped, &fromJSON); err != nil || fromJSON != text {
			t.Fatalf("%s reads as the JSON %q, %v", escaped, fromJSON, err)
		}
		if err := yaml.Unmarshal(escaped, &fromYAML); err != nil || fromYAML != text {
			t.Fatalf("%s reads as the YAML %q, %v", escaped, fromYAML, err)
		}
	})
}

func TestACellCannotAddAColumnOrARow(t *testing.T) {
	var got strings.Builder
	Table(&got, [][]string{{"NAME", "NOTE"}, {"a\tb\nc", "░"}, {"é", ""}})
	if want := "NAME     NOTE\na\\tb\\nc  ░\né\n"; got.String() != want {
		t.Errorf("table:\n%s\nwant:\n%s", &got, want)
	}
}
