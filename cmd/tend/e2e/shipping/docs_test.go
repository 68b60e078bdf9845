package shipping

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tend/supervisor/testenv/tendtest"
)

func pages(t *testing.T) []string {
	t.Helper()
	docs, _ := fs.Glob(os.DirFS(checkout), "docs/*.md")
	if len(docs) == 0 {
		t.Fatal("found no docs")
	}
	return append(docs, "README.md")
}

func TestEveryConfigInTheDocsPassesCheck(t *testing.T) {
	t.Parallel()
	block := regexp.MustCompile("(?ms)^ *```toml\n(.*?)^ *```")
	for _, page := range pages(t) {
		text := source(t, page)
		for _, at := range block.FindAllStringSubmatchIndex(text, -1) {
			t.Run(fmt.Sprint(path.Base(page), ":", 1+strings.Count(text[:at[0]], "\n")), func(t *testing.T) {
				config := text[at[2]:at[3]]
				site := tendtest.NewSite(t, config)
				// What a reader is expected to bring: the env files, and the database.
				for _, name := range captures(`env_file = "([^/"][^"]*)"`, config) {
					site.Write(name, "# the reader's own\n")
				}
				site.Env = append(site.Env, "DATABASE_URL=postgres://app@127.0.0.1/app")
				site.Do("check")
			})
		}
	}
}

// prose is a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(source(t, page), "")
}

func anchors(text string) (names []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range captures(`(?m)^#+ (.*)`, text) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return names
}

func TestRelativeLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		for _, link := range captures(`\]\(([^):\s]+)\)`, prose(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(os.DirFS(checkout), target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchors(prose(t, target)), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, link, target)
			}
		}
	}
}
