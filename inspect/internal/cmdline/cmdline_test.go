package cmdline

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// show writes a call as "[as USER] [cd DIR] [VAR=VALUE]... ARGV", with ? for what is not known.
func show(c *Call) string {
	if c == nil {
		return ""
	}
	var words []string
	if c.User != "" {
		words = append(words, "as", c.User)
	}
	if c.Dir != "" {
		words = append(words, "cd", c.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		words = append(words, name+"="+c.Env[name])
	}
	return strings.NewReplacer(Several, "?", Unknown, "?").Replace(strings.Join(append(words, c.Argv...), " "))
}

var wrapped = map[string]string{
	"/tini|--|/app|-v":                      "/app -v",
	"/sbin/tini-static-arm64|-sg|/app":      "/app",
	"tini|-p|SIGTERM|-e|143|-vv|--|/app":    "/app",
	"tini|--version":                        "",
	"tini|--":                               "",
	"dumb-init_1.2.5_x86_64|-r|15:3|/app":   "/app",
	"dumb-init|--rewrite=15:3|-c|/app":      "/app",
	"catatonit|-P":                          "",
	"/go-runner|--log-file=/l|/app":         "/app",
	"gosu|nobody|/app":                      "as nobody /app",
	"gosu|nobody":                           "",
	"gosu|" + Unknown + "|/app":             "as ? /app",
	"timeout|-s|KILL|10|/app":               "/app",
	"stdbuf|-oL|/app":                       "/app",
	"env|A=b|PATH=/x|app":                   "A=b PATH=/x app",
	"env|-i|app":                            "LD_LIBRARY_PATH= PATH=? app",
	"env|-C|/srv|-u|HOME|./app":             "cd /srv HOME=? ./app",
	"env|-S python3 -u|script":              "python3 -u script",
	"env|-vS|A=b node --flag|script":        "A=b node --flag script",
	"env|-S ${TOOL} x":                      "?",
	"env|--new-option|app":                  "",
	"su|-s|/bin/bash|shop|-c|/app -v":       "as shop /bin/bash -c /app -v",
	"su|-|shop|-c|app":                      "as shop /bin/sh -l -c app",
	"su|shop":                               "as shop /bin/sh",
	"runuser|-u|shop|--|/app|-v":            "as shop /app -v",
	"chroot|--userspec=1:1|/|/app":          "as 1:1 /app",
	"chroot|/host|/app":                     "",
	"sudo|-E|A=b|/app":                      "as 0 A=b /app",
	"tinifier|/app":                         "",
	"setpriv|--reuid=1|--clear-groups|/app": "as 1 /app",
}

func TestUnwrap(t *testing.T) {
	for line, want := range wrapped {
		if got := show(Unwrap(strings.Split(line, "|"))); got != want {
			t.Errorf("%q runs %q, want %q", line, got, want)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	for line := range wrapped {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		argv := strings.Split(line, "|")
		if call := Unwrap(argv); call != nil && len(call.Argv) == 0 || Redact(argv)[0] != argv[0] {
			t.Errorf("%q lost its command", argv)
		}
	})
}
