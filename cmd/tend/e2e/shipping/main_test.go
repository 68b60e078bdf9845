package shipping

import (
	"os"
	"path/filepath"
	"testing"

	"tend/supervisor/testenv/tendtest"
)

func TestMain(m *testing.M) { tendtest.Main(m) }

// checkout is the top of the source tree.
const checkout = "../../../.."

// source returns the text of a file of the source tree.
func source(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
