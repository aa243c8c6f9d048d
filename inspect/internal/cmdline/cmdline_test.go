package cmdline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// show writes a call as "[+] [cd DIR] [VAR=VALUE]... ARGV", with + for Prepared.
func show(c *Call) string {
	if c == nil {
		return ""
	}
	var words []string
	if c.Prepared {
		words = append(words, "+")
	}
	if c.Dir != "" {
		words = append(words, "cd", c.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		words = append(words, name+"="+c.Env[name])
	}
	return strings.ReplaceAll(strings.Join(append(words, c.Argv...), " "), "\x00", "")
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
	"gosu|nobody|/app":                      "/app",
	"gosu|nobody":                           "",
	"gosu|" + Unknown + "|/app":             "",
	"timeout|-s|KILL|10|/app":               "/app",
	"stdbuf|-oL|/app":                       "/app",
	"env|A=b|PATH=/x|app":                   "PATH=/x app",
	"env|-i|app":                            "LD_LIBRARY_PATH= PATH=? app",
	"env|-C|/srv|-u|HOME|./app":             "cd /srv ./app",
	"env|-S python3 -u|script":              "python3 -u script",
	"env|-vS|A=b node --flag|script":        "node --flag script",
	"env|-S ${TOOL} x":                      "?",
	"env|--new-option|app":                  "",
	"tinifier|/app":                         "",
	"setpriv|--reuid=1|--clear-groups|/app": "/app",
}

func TestUnwrap(t *testing.T) {
	for line, want := range wrapped {
		if got := show(Unwrap(strings.Split(line, "|"))); got != want {
			t.Errorf("%q runs %q, want %q", line, got, want)
		}
	}
}

var inline = map[string]string{
	`/app --flag "a b"`:                           "/app --flag a b",
	"set -eu -o pipefail\necho hi >&2\nexec /app": "/app",
	`exec "$@"`:                                    "@",
	`exec /app "$X" *.conf`:                        "/app ? ?",
	`cd /srv && exec ./app`:                        "cd /srv ./app",
	`cd "$HOME"; exec ./app`:                       "cd ? ./app",
	`export PATH=/x:$PATH; app`:                    "PATH=? app",
	`LD_LIBRARY_PATH=/x exec /app`:                 "LD_LIBRARY_PATH=? /app",
	`export $(cat /env); app`:                      "LD_LIBRARY_PATH=? PATH=? app",
	`[ -n "$A" ] || { echo no; exit 1; }; /app`:    "/app",
	`/migrate && /app`:                             "+ /app",
	`chmod +x /app; exec /app`:                     "+ /app",
	`echo x > /app; exec /app`:                     "+ /app",
	`set -- app "$@"; exec "$@"`:                   "",
	`shift; exec "$@"`:                             "",
	`exec "$APP"`:                                  "",
	`exec /app-$(uname -m)`:                        "",
	`if [ -e /a ]; then exec /a; fi; exec /b`:      "",
	`if [ -e /a ]; then /a; exit; fi; exec /b`:     "",
	`[ -x /app ] && exec /app`:                     "",
	`/app || true`:                                 "",
	`/app &`:                                       "",
	`/app 2>&1 | tee log`:                          "/app",
	`cd /srv && ./app | tee log`:                   "cd /srv ./app",
	`cat in | /app`:                                "",
	`/app && echo done`:                            "/app",
	`/migrate && /app && echo done && sleep 5`:     "+ /app",
	`/app || echo failed && echo done`:             "",
	`ls /app && /app`:                              "",
	`cd /srv || exit; exec ./app`:                  "cd /srv ./app",
	`until [ -x /app ]; do sleep 1; done; /app`:    "+ /app",
	`cp /app-arm64 /app; exec /app`:                "",
	`. /env.sh; exec app`:                          "",
	`main() { /app; }; main`:                       "",
	`echo done`:                                    "",
	`exit 3`:                                       "",
	`exec >/dev/null`:                              "",
	`exec -a name /app`:                            "",
	"exec /app\r\n":                                "",
	`if then`:                                      "",
	"cat <<EOF\nexec /a\nEOF\nexec \\\n  /b # end": "/b",
}

func TestInline(t *testing.T) {
	for script, want := range inline {
		if got := show(Inline(script)); got != want {
			t.Errorf("%q ends with %q, want %q", script, got, want)
		}
	}
}

var scripts = map[string]string{
	"#!/bin/sh\nexec /app\n":            `["/bin/sh"] /app`,
	"#!/bin/sh\n/app\n":                 `["/bin/sh"] /app`,
	"#!/bin/sh\n\"$@\"\n":               `["/bin/sh"] @`,
	"#!/bin/sh\nkubectl version\n":      `["/bin/sh"] `,
	"#! /bin/sh\t-eu \nexec /app\n":     `["/bin/sh" "-eu"] /app`,
	"#!/bin/sh\r\nexec /app\r\n":        `["/bin/sh\r"] `,
	"#!/usr/bin/env bash\nexec /app":    `["/usr/bin/env" "bash"] /app`,
	"#!/usr/bin/env bash -e\n":          `["/usr/bin/env" "bash -e"] `,
	"#!/usr/bin/env -S bash -e\n":       `["/usr/bin/env" "bash" "-e"] `,
	"#!/usr/bin/python3\nexec /app\n":   `["/usr/bin/python3"] `,
	"#!\n":                              `[] `,
	"#!/bin/sh\nexec tini -s -- \"$@\"": `["/bin/sh"] tini @`,

	"#!/usr/bin/env -S TOKEN=hunter2 node --key=hunter2\n":          `["/usr/bin/env" "node" "\x00?"] `,
	"#!/bin/sh\nKEY=hunter2\nexec /app --key hunter2\n":             `["/bin/sh"] /app ?`,
	"#!/bin/sh\nexec env KEY=hunter2 gosu hunter2 /app hunter2\n":   `["/bin/sh"] env gosu _ /app ?`,
	"#!/bin/sh\nexec sh -c 'KEY=hunter2 /app'\n":                    `["/bin/sh"] sh ?`,
	"#!/bin/sh\nexec busybox env -C /srv KEY=hunter2 ./app hunter2": `["/bin/sh"] busybox env -C /srv ./app ?`,
}

func TestReadScript(t *testing.T) {
	for text, want := range scripts {
		script := ReadScript([]byte(text), true)
		if got := fmt.Sprintf("%q %s", script.Interpreter, show(script.Last)); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
	if ReadScript([]byte("#!/bin/sh\nexec /app\n"), false).Last != nil {
		t.Error("the end of a part was taken for the end of the script")
	}
}

func FuzzScript(f *testing.F) {
	for _, table := range []map[string]string{inline, scripts} {
		for text := range table {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, call := range []*Call{Inline(text), ReadScript([]byte(text), true).Last} {
			if call != nil && len(call.Argv) == 0 {
				t.Error("a call has no command")
			}
		}
	})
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
