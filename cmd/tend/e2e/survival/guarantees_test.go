package survival

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheGuaranteesNameOnlyTestsThatExist(t *testing.T) {
	t.Parallel()
	root, declaration := os.DirFS("../../../.."), regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	exists := map[string]bool{}
	err := fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == ".git" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			exists[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := fs.ReadFile(root, "docs/guarantees.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		named := regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(section, -1)
		if len(named) == 0 {
			t.Errorf("no test is named under %.30q", section)
		}
		for _, name := range named {
			if !exists[name[1]] {
				t.Errorf("there is no %s", name[1])
			}
		}
	}
}
