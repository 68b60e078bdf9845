package config

import (
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

// FuzzOutline holds the scan to the decoder: the scan must see every key and
// item that the decoder does, or deep nesting could slip past it.
func FuzzOutline(f *testing.F) {
	f.Add(web + "env = { A = 1, B.c = 'd' }")
	f.Add("[[a]]\n[a . 'b]']\n\"c\\t\".d = [[1, { e = 2027-01-02 03:04:05 }], # ]\n'''f'''', \"\"\"g\\\"\"\"\"]\n[[a]]\n[[a.h]]\ni = {\nj = 1,\n}")
	f.Fuzz(func(t *testing.T, text string) {
		text = normalize(text)
		o, _, err := scanOutline(text)
		var data any
		if err != nil {
			return
		}
		if _, err := toml.Decode(" "+text, &data); err == nil && o.repeated == nil {
			checkOutline(t, value{data: data, doc: &document{outline: o}, at: o.root}, strings.Count(text, "\n")+1)
		}
	})
}

func checkOutline(t *testing.T, v value, lines int) {
	var inside []value
	switch data := v.data.(type) {
	case map[string]any:
		for key := range data {
			inside = append(inside, v.field("", key))
		}
	case []any, []map[string]any:
		inside = v.items()
	case string:
	default:
		if v.at.bare == "" {
			t.Fatalf("no text for %v", data)
		}
	}
	for _, child := range inside {
		if child.at == v.at || child.at.line < v.at.line || int(child.at.line) > lines {
			t.Fatalf("no place for %q = %v", child.key, child.data)
		}
		checkOutline(t, child, lines)
	}
}
