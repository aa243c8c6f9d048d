package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptMatch returns a command that looks among the items of a report's list,
// or at the whole report if list is empty. A bare word is a value of key.
func scriptMatch(list, key string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		var flags flag.FlagSet
		file, count := flags.String("in", "stdout", ""), flags.Int("count", -1, "")
		matches := scriptArgs(ts, false, &flags, args, 0)
		items := []any{scriptJSON(ts, *file)}
		if list != "" {
			items = scriptList(ts, *file, list)
		}
		got := 0
		for _, item := range items {
			if !slices.ContainsFunc(matches, func(match string) bool { return !jsonMatches(ts, item, key, match) }) {
				got++
			}
		}
		if ok := got == *count || *count < 0 && got > 0; ok == neg {
			ts.Fatalf("%d of %d match %q", got, len(items), matches)
		}
	}
}

func scriptFindings(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	file := flags.String("in", "stdout", "")
	want := slices.Sorted(slices.Values(scriptArgs(ts, neg, &flags, args, 0)))
	var got []string
	for _, finding := range scriptList(ts, *file, "findings") {
		got = append(got, jsonValues(finding, []string{"check"})...)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		ts.Fatalf("the findings are %v, want %v", got, want)
	}
}

func scriptJSON(ts *testscript.TestScript, file string) (document any) {
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(file)))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil || decoder.More() {
		ts.Fatalf("%s is not one JSON document: %v", file, err)
	}
	return document
}

func scriptList(ts *testscript.TestScript, file, name string) []any {
	report, _ := scriptJSON(ts, file).(map[string]any)
	if report["schemaVersion"] == nil {
		ts.Fatalf("%s is not a report", file)
	}
	list, _ := report[name].([]any)
	return list
}

func jsonMatches(ts *testscript.TestScript, item any, key, match string) bool {
	if !strings.ContainsAny(match, "=~") {
		if strings.HasSuffix(match, ".") {
			ts.Fatalf("%s was cut short by a #; put it in quotes", match)
		}
		match = key + "=" + match
	}
	i := strings.IndexAny(match, "=~")
	values := jsonValues(item, strings.Split(match[:i], "."))
	values = append(values, strings.Join(values, ","))
	if match[i] == '=' {
		return slices.Contains(values, match[i+1:])
	}
	re, err := regexp.Compile(match[i+1:])
	ts.Check(err)
	return slices.ContainsFunc(values, re.MatchString)
}

// jsonValues returns, as text, all that lies at path below node.
func jsonValues(node any, path []string) (values []string) {
	if len(path) == 1 && path[0] == "#" {
		list, _ := node.([]any)
		return []string{strconv.Itoa(len(list))}
	}
	switch node := node.(type) {
	case nil:
	case []any:
		for i, item := range node {
			if len(path) > 0 && path[0] == strconv.Itoa(i) {
				return jsonValues(item, path[1:])
			}
			values = append(values, jsonValues(item, path)...)
		}
	case map[string]any:
		if len(path) > 0 {
			return jsonValues(node[path[0]], path[1:])
		}
		return []string{fmt.Sprint(node)}
	default:
		if len(path) == 0 {
			return []string{fmt.Sprint(node)}
		}
	}
	return values
}
