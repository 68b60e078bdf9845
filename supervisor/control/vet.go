package control

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// vet refuses a request that says anything the server would pass over: a
// misspelt dry_run must not reload, nor a shutdown with a name stop everything.
func vet(r *http.Request) error {
	method, values, switches := usage(r.URL.Path)
	query, err := url.ParseQuery(r.URL.RawQuery)
	switch {
	case method == "":
		return badRequest("there is no %s: try /v1/status", r.URL.Path)
	case method != r.Method:
		return badRequest("%s takes %s, not %s", r.URL.Path, method, r.Method)
	case r.ContentLength != 0:
		return badRequest("parameters go in the URL's query, not in a body")
	case err != nil:
		return badRequest("%v", err)
	}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		switch _, err := parseSwitch(query.Get(key)); {
		case slices.Contains(values, key):
		case !slices.Contains(switches, key):
			known := cmp.Or(strings.Join(slices.Concat(values, switches), ", "), "none")
			return badRequest("%s has no parameter %q; it takes %s", r.URL.Path, key, known)
		case err != nil:
			return badRequest("%s must be 1 or 0", key)
		}
	}
	return nil
}

// usage returns what an endpoint takes, or no method if there is none at path.
func usage(path string) (method string, values, switches []string) {
	switch path {
	case "/v1/info":
		return http.MethodGet, nil, nil
	case "/v1/status":
		return http.MethodGet, []string{"name"}, []string{"usage", "detail"}
	case "/v1/report":
		return http.MethodGet, []string{"name"}, []string{"detail", "color"}
	case "/v1/logs":
		return http.MethodGet, []string{"name", "lines"}, []string{"follow"}
	case "/v1/start", "/v1/restart":
		return http.MethodPost, []string{"name"}, nil
	case "/v1/stop":
		return http.MethodPost, []string{"name"}, []string{"now"}
	case "/v1/signal":
		return http.MethodPost, []string{"name", "signal"}, nil
	case "/v1/reload":
		return http.MethodPost, nil, []string{"dry_run"}
	case "/v1/shutdown", "/v1/upgrade":
		return http.MethodPost, nil, nil
	}
	return "", nil, nil
}

// parseSwitch takes a key without a value for on.
func parseSwitch(value string) (bool, error) { return strconv.ParseBool(cmp.Or(value, "1")) }

func badRequest(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}
