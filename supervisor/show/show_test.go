package show

import "testing"

func TestCommandHidesAssignedValues(t *testing.T) {
	for text, want := range map[string]string{
		`./api --port=80 $PORT`:            `./api --port=80 $PORT`,
		`A=1 b='x y'"z \" w"\ v ./api`:     `A=… b=… ./api`,
		`cd /srv;export KEY=k;(A=1 ./api)`: `cd /srv;export KEY=…;(A=… ./api)`,
		`env 'A=x y' "B=z w" ./api`:        `env A=… B=… ./api`,
		"KEY='two\nlines' ./api":           `KEY=… ./api`,
	} {
		if got := Command(text); got != want {
			t.Errorf("Command(%q) = %q, want %q", text, got, want)
		}
	}
}
