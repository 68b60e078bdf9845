package config

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"testing"
)

// tables maps the name of each table within a program to its keys.
var tables = map[string][]string{"backoff": backoffKeys, "ready": readyKeys, "health": healthKeys, "log": logKeys, "limits": limitKeys}

// allKeys returns every key, dotted where it is within a table.
func allKeys() []string {
	keys := slices.Concat(topKeys, programKeys)
	for name, inner := range tables {
		for _, key := range inner {
			keys = append(keys, name+"."+key)
		}
	}
	return slices.Sorted(slices.Values(keys))
}

func readDoc(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestPageHasEveryKey(t *testing.T) {
	var keys []string
	for _, table := range regexp.MustCompile(`(?m)^\| Key \|.*\n(\|.*\n)+`).FindAll(readDoc(t, "config.md"), -1) {
		for _, cell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAll(table, -1) {
			keys = append(keys, regexp.MustCompile(`[\w.]+`).FindAllString(string(cell), -1)...)
		}
	}
	equal(t, "keys", slices.Sorted(slices.Values(keys)), allKeys())
}

type schema struct {
	Description             string
	Default                 json.RawMessage
	Properties, Definitions map[string]schema
}

func schemaKeys(t *testing.T) map[string]schema {
	t.Helper()
	var root schema
	if err := json.Unmarshal(readDoc(t, "tend.schema.json"), &root); err != nil {
		t.Fatal(err)
	}
	keys := root.Properties
	for name, table := range root.Definitions {
		for key, s := range table.Properties {
			if name != "program" {
				key = name + "." + key
			}
			keys[key] = s
		}
	}
	return keys
}

func TestSchemaHasEveryKey(t *testing.T) {
	var described []string
	for key, s := range schemaKeys(t) {
		if s.Description != "" {
			described = append(described, key)
		}
	}
	equal(t, "keys", slices.Sorted(slices.Values(described)), allKeys())
}

func TestSchemaDefaultsChangeNothing(t *testing.T) {
	dir := t.TempDir()
	programs := web + "ready.tcp = 1\nhealth.tcp = 1\n" + program("job", "schedule = '@daily'")
	plain := mustLoad(t, write(t, dir, programs), Options{})
	for key, s := range schemaKeys(t) {
		if s.Default == nil {
			continue
		}
		if !slices.Contains(topKeys, key) {
			key = "defaults." + key
		}
		line := key + " = " + string(s.Default) + "\n"
		equal(t, line, Diff(plain, mustLoad(t, write(t, dir, line+programs), Options{})), Changes{})
	}
}

// A key that is known but never read would take any value.
func TestEveryKeyIsRead(t *testing.T) {
	for _, key := range allKeys() {
		text := web + key + " = [[1]]\n"
		switch {
		case key == "program", key == "name", key == "command":
			continue // any config shows that these are read
		case slices.Contains(topKeys, key):
			text = key + " = [[1]]\n" + web
		case slices.Contains([]string{"timezone", "max_runtime", "overlap", "catch_up", "finish_timeout"}, key):
			text = "defaults.schedule = '@daily'\n" + text
		default:
			text = "defaults = { ready.tcp = 1, health.tcp = 1 }\n" + text
		}
		wantOne(t, text, problems(t, text), "tend.toml:", key+": expected")
	}
}
