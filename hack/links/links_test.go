package links

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fenced  = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inline  = regexp.MustCompile("`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	dropped = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

// anchors are those that GitHub gives the headings.
func anchors(prose string) (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		anchor := strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

func prose(root fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(root, page)
	return fenced.ReplaceAllString(string(text), ""), err
}

// problems follows the links from the README, and then looks for the pages under docs that it has not come to.
func problems(root fs.FS) (found []string) {
	pages := []string{"README.md"}
	for i := 0; i < len(pages); i++ {
		text, _ := prose(root, pages[i]) // The link to it has been checked.
		for _, match := range link.FindAllStringSubmatch(inline.ReplaceAllString(text, ""), -1) {
			switch page, err := follow(root, pages[i], match[1]); {
			case err != nil:
				found = append(found, fmt.Sprintf("%s links to %s: %v", pages[i], match[1], err))
			case page != "" && !slices.Contains(pages, page):
				pages = append(pages, page)
			}
		}
	}
	err := fs.WalkDir(root, "docs", func(page string, _ fs.DirEntry, err error) error {
		if path.Ext(page) == ".md" && !slices.Contains(pages, page) {
			found = append(found, "no link leads from the README to "+page)
		}
		return err
	})
	if err != nil {
		found = append(found, err.Error())
	}
	return found
}

// follow returns nothing for a link to what is no page of ours.
func follow(root fs.FS, from, target string) (page string, _ error) {
	if strings.Contains(target, "://") {
		return "", nil
	}
	file, anchor, _ := strings.Cut(target, "#")
	if page = from; file != "" {
		page = path.Join(path.Dir(from), file)
	}
	if path.Ext(page) != ".md" {
		_, err := fs.Stat(root, page)
		return "", err
	}
	text, err := prose(root, page)
	if err == nil && anchor != "" && !slices.Contains(anchors(text), anchor) {
		err = fmt.Errorf("%s has no such heading", page)
	}
	return page, err
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsLinked(t *testing.T) {
	for _, problem := range problems(os.DirFS("../..")) {
		t.Error(problem)
	}
}

func TestTheCheckFindsWhatIsBroken(t *testing.T) {
	found := problems(fstest.MapFS{
		"README.md":     {Data: []byte("[a](docs/a.md#the-x-of-ys) [b](docs/a.md#comment) [c](c.svg) `[d](d.md)` [e](https://example.com)")},
		"docs/a.md":     {Data: []byte("## The `x` of Y's\n```sh\n# comment\n```\n")},
		"docs/alone.md": {},
	})
	for i, want := range []string{"a.md#comment", "c.svg", "docs/alone.md"} {
		if len(found) != 3 || !strings.Contains(found[i], want) {
			t.Fatalf("found %q, want a problem with %s", found, want)
		}
	}
}
