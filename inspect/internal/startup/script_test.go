package startup

import (
	"archive/tar"
	"bytes"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect/internal/layer"
)

// withTools is Debian with some tools and accounts.
func withTools(more ...file) files {
	base := append(files{
		text("etc/passwd", "root:x:0:0::/:/bin/sh\nshop:x:1000:1000::/:/bin/sh\n"), text("etc/group", "root:x:0:\nshop:x:1000:\n"),
	}, debian...)
	for name := range strings.FieldsSeq(`bash uname id cp ln chmod curl tar find sort cat sleep mkdir dirname readlink gosu su migrate apk grep dpkg
		execlineb s6-setuidgid s6-svscan s6-overlay-suexec python3 flock taskset xvfb-run s6-notifyoncheck cd chrt prlimit box64`) {
		base = append(base, arm64("usr/bin/"+name))
	}
	return append(base, more...)
}

const program = "usr/local/bin/shop"

// Each script starts shop, which is then made foreign, and removed.
func TestScriptsLeadToTheProgram(t *testing.T) {
	base := withTools(
		mode(text("lib.sh", "BIN=/usr/local/bin\nrun() { local what=$1; shift; exec \"$BIN/$what\" \"$@\"; }"), 0o644),
		text("etc/default/shop", "DAEMON=shop\n"), text("etc/shop.ini", "a=1"), amd64("x64/other"),
		text("hooks/10-first.sh", "#!/bin/sh\necho"), text("entrypoint.sh", "#!/bin/sh\nexec \"$@\""), text("plain.sh", "exec shop"),
		text("usr/bin/with-contenv", "#!/usr/bin/execlineb -S0\nifelse { a } { b } $@"),
		text("sv/a/run", "#!/usr/bin/execlineb -P\n# comment\nwith-contenv\nforeground { mkdir /x }\nfdmove -c 2 1\ns6-setuidgid shop\nshop\n-v"),
		text("sv/off/run", "#!/bin/sh\nexec gone"), text("sv/off/down", ""),
		text("etc/s6-overlay/s6-rc.d/shop/run", "#!/usr/bin/with-contenv bash\nexec shop"), text("etc/s6-overlay/s6-rc.d/user/contents.d/shop", ""),
		text("usr/bin/supervisord", "#!/usr/bin/env python3\n"), text("etc/supervisord.conf", "[supervisord]\n[include]\nfiles = conf.d/*.conf"),
		text("etc/conf.d/a.conf", "[program:off]\ncommand=gone\nautostart=false\n[program:shop]\ncommand = shop -p %(ENV_PORT)s ; why\nuser=shop\n"),
	)
	var scenes []scene
	for _, code := range []string{
		`case "$1" in -*) set -- shop "$@" ;; esac; exec "$@"`,
		`if [ "${1#-}" != "$1" ]; then set -- other "$@"; fi; exec "$@"`,
		`if [ "$1" = shop -a "$(id -u)" = 0 ]; then exec gosu shop "$0" "$@"; fi; exec "$@"`,
		`[[ ${1:0:1} == - ]] && exit 0; main() { exec "$@"; }; main "$@"`,
		`. /lib.sh; run "$1"`,
		`. "$(dirname "$(readlink -f "$0")")/lib.sh"; exec $BIN/shop`,
		`[ -r /etc/default/shop ] && . /etc/default/shop; exec "$DAEMON"`,
		`case $(uname -m) in x86_64) exec /x64/other ;; aarch64|arm64) exec shop ;; *) exit 1 ;; esac`,
		`cp /etc/shop.ini /usr/local/bin/; echo a > /usr/local/bin/shop.ini; exec shop`,
		`migrate; exec shop`,
		`if uname -m | grep -q x86_64; then exec /x64/other; fi; exec shop`,
		`[ "$(dpkg --print-architecture)" = arm64 ] && exec shop; exec /x64/other`,
		`: "${PASSWORD:?}"; exec "$@"`,
		`cmd=(shop --port 80); cmd+=(-v); exec "${cmd[@]}"`,
		`CMD="shop --port 80"; exec $CMD`,
		`exec "${SHOP:-/usr/local/bin/shop}"`,
		`exec "$(command -v shop)"`,
		`command -v shop >/dev/null || { echo no; exit 1; }; shop`,
		`for f in /hooks/*.sh; do "$f"; done; exec /entrypoint.sh shop`,
		`find /hooks -type f | sort | while read -r f; do "$f"; done; exec "$@"`,
		`shop & wait $!`,
		`while true; do shop; sleep 1; done`,
		`shop 2>&1 | cat`,
		`eval "exec shop $FLAGS"`,
		`exec su shop -s /bin/sh -c "cd $HOME && exec shop 'a b'"`,
		`exec bash -c 'exec "$@"' -- "$@"`,
		`if [ -f /data/paused ]; then exec sleep 999; fi; exec /usr/local/bin/shop`,
		`exec /plain.sh`,
		`exec flock -n /run/lock taskset -c 0 xvfb-run -a shop`,
		`exec s6-notifyoncheck -d -n 300 cd /usr/local s6-setuidgid shop bin/shop`,
		`verb=$1; case $verb in other) exec migrate ;; shop) exec shop ;; esac`,
		`verb=${2:-web}; SERVICE=$verb; case $SERVICE in web) exec shop ;; *) exec migrate ;; esac`,
		`case $(uname) in CYGWIN*) exec migrate ;; esac; exec shop`,
		`traced() { echo "$*"; "$@"; }; traced shop`,
		`AUTH_DIR=/usr/local/bin; cd $AUTH_DIR; exec ./shop`,
		`exec chrt -i 0 prlimit --nofile=1024 shop`,
		`cd /usr/local && exec bin/shop`,
		`p=$0; while [ -h "$p" ]; do p=$(ls -ld "$p"); done; exec "$(dirname "$p")/usr/local/bin/shop"`,
		`migrate "$(cat /a)/conf/$(cat /b)"; exec shop`,
		`log() { echo "$1"; }; export -f log; exec bash -ec 'log a; exec shop'`,
		`exec s6-svscan /sv`,
		`exec s6-overlay-suexec ' /preinit' '' /libexec/stage0`,
		`exec supervisord -n`,
		"cat <<EOF >/etc/a\n$(id)\nEOF\nexec shop",
	} {
		for want, twin := range map[string]files{"starts": {arm64(program)}, "binary-mismatch": {amd64(program)}, "cannot-start": nil} {
			scenes = append(scenes, scene{
				name: code, base: base, files: append(twin, text("app", "#!/bin/bash\nset -e\n"+code)), want: want,
				image: Image{Entrypoint: words{"/app"}, Cmd: words{"shop"}}, container: mounts("/data"),
			})
		}
	}
	play(t, scenes)
}

func TestScriptsThatMayBeSound(t *testing.T) {
	base := withTools(arm64("arm/shop"), amd64("x64/shop"), mode(arm64("unmarked"), 0o644), amd64("plugins/cni"), text("usr/bin/npm", "#!/usr/bin/env node\n"), arm64("usr/bin/node"),
		amd64("set/a-amd64"), arm64("set/a-arm64"))
	var scenes []scene
	for code, want := range map[string]string{
		`curl -fsSLo /x64/shop "$URL"; exec /x64/shop`:                                       "unknown: /x64/shop may be written",
		`curl "$URL" | tar -xz -C /opt; exec /opt/shop/bin/shop`:                             "unknown: /opt/shop/bin/shop may be written",
		`curl "$URL" | sh; exec shop`:                                                        "unknown",
		`npm install -g shop; exec shop`:                                                     "unknown",
		`apk add shop; exec shop`:                                                            "unknown",
		`migrate --out=/srv/bin; exec /srv/bin/shop`:                                         "unknown",
		`migrate; exec /srv/made.sh`:                                                         "unknown",
		`cp /arm/shop /x64/shop; exec /x64/shop`:                                             "unknown",
		`cp -r /arm/. /x64; exec /x64/shop`:                                                  "unknown",
		`ln -s /arm/shop /usr/bin/shop; exec shop`:                                           "starts",
		`ln -s /x64/shop /usr/bin/shop; exec shop`:                                           "binary-mismatch",
		`chmod +x /unmarked; exec /unmarked`:                                                 "starts",
		`[ -x /hook ] && /hook; exec /arm/shop`:                                              "starts",
		`command -v tput >/dev/null && tput bold; gone || true`:                              "starts",
		`if [ -n "$DEBUG" ]; then exec dlv; fi; exec /arm/shop`:                              "starts",
		`if [ -f /data/debug ]; then exec dlv; fi; exec /arm/shop`:                           "unknown: dlv, which /app runs, is not on PATH",
		`if cat /proc/cpuinfo; then exec /arm/shop; fi; exec /x64/shop`:                      "unknown",
		`/x64/shop -v || exec /arm/shop`:                                                     "starts",
		`/plugins/cni || true; exec /arm/shop`:                                               "?binary-mismatch: /plugins/cni",
		`cp /plugins/* /data/`:                                                               "?binary-mismatch: the container copies /plugins/cni",
		`cp -r /plugins /data/`:                                                              "?binary-mismatch: the container copies /plugins/cni",
		`cp -r /set /data/`:                                                                  "starts",
		`exec gosu nobody /arm/shop`:                                                         "cannot-start: /usr/bin/gosu changes to nobody, which is not in the image's /etc/passwd",
		`. /data/env.sh; exec made-there`:                                                    "unknown",
		`cd /gone || cd /arm; exec ./shop`:                                                   "unknown",
		`cd /gone || exit 1; exec ./shop`:                                                    "cannot-start",
		`cd /gone && exec ./shop`:                                                            "cannot-start",
		`migrate "$(cat /a)/bin/$(cat /b)"; exec /srv/bin/shop`:                              "unknown",
		"bash <<EOF\nexec /x64/shop\nEOF":                                                    "unknown: /usr/bin/bash reads a script from its input",
		`exec migrate run -- /plugins/cni`:                                                   "binary-mismatch: /plugins/cni, which /usr/bin/migrate runs,",
		`exec migrate run -- /arm/shop`:                                                      "starts",
		`exec migrate run -- /gone`:                                                          "starts",
		`exec migrate --start --exec /plugins/cni -- -v`:                                     "binary-mismatch: /plugins/cni, which /usr/bin/migrate runs,",
		`exec migrate --start --exec /arm/shop -- -v`:                                        "starts",
		`exec box64 -- /plugins/cni`:                                                         "starts",
		`for a in $(cat /a); do set -- "$@" "$a"; done; set -e; "$@" --fork; exec /arm/shop`: "starts",
		`for i in 1 2 3; do /plugins/cni && break; sleep 1; done`:                            "binary-mismatch: /plugins/cni",
		`for i in $(cat /a); do /plugins/cni && exit 0; done; exit 1`:                        "binary-mismatch: /plugins/cni",
		`for i in 1 2 3; do /arm/shop && break; sleep 1; done`:                               "starts",
		`exit 1`:                                "unknown: /app ends in an error",
		`f() { f; f; }; f; exec /x64/shop`:      "binary-mismatch",
		`. /data/env.sh; setup; exec /arm/shop`: "starts",
		`exec "$(cat /data/which)"`:             "unknown: the command is settled at run time",
		`x=a; while :; do x=$x$x; [ -f /data/a ] && break; done; /arm/shop`: "starts",
	} {
		scenes = append(scenes, scene{name: code, base: base, files: files{text("app", "#!/bin/sh\n"+code)}, container: mounts("/data"), want: want})
	}
	play(t, scenes)
}

// A shell without set -e goes on from a program that cannot run.
func TestHelpers(t *testing.T) {
	base := withTools(arm64(program), amd64("usr/bin/foreign"), text("sub.sh", "#!/bin/sh\ngone\necho done"))
	const warning, failure = "?cannot-start: gone, which", "cannot-start: gone, which"
	var scenes []scene
	for code, want := range map[string]string{
		`gone; exec shop`:                                 warning,
		`f() { (gone); }; f; shop`:                        warning,
		`gone | cat; exec shop`:                           warning,
		`set -e; gone & exec shop`:                        warning,
		`set -e; /sub.sh; exec shop`:                      warning,
		`gone; [ -n "$PASSWORD" ] || exit 1; exec shop`:   warning,
		`if [ -f /data/debug ]; then gone; fi; exec shop`: "starts",
		`set -e; gone; exec shop`:                         failure,
		`migrate; gone; echo done | cat; exit 0`:          failure,
		`gone; echo stopped; exit 1`:                      failure,
		`gone & shop & wait`:                              failure,
		`migrate; gone & exec sleep 999`:                  failure,
		`exec /sub.sh`:                                    failure,
		`while :; do gone; sleep 1; done`:                 failure,
		`"$@" & exec shop`:                                "cannot-start: main, which",
		`. /gone.sh; exec shop`:                           "cannot-start: /gone.sh, which",
		`foreign & exec shop`:                             "binary-mismatch",
	} {
		scenes = append(scenes, scene{
			name: code, base: base, files: files{text("app", "#!/bin/sh\n"+code)}, want: want,
			image: Image{Entrypoint: words{"/app"}, Cmd: words{"main"}}, container: mounts("/data"),
		})
	}
	play(t, scenes)
}

func TestCmdBehindAScriptThatIsNotFollowed(t *testing.T) {
	base, image := withTools(amd64(program)), func(cmd string) Image { return Image{Entrypoint: words{"/app"}, Cmd: words{cmd}} }
	lost, python := files{text("app", "#!/bin/sh\neval \"$(migrate)\"")}, files{text("app", "#!/usr/bin/python3\n")}
	play(t, []scene{
		{name: "foreign", base: base, files: lost, image: image("shop"), want: "binary-mismatch: the command /usr/local/bin/shop"},
		{name: "a word of the script's", base: base, files: lost, image: image("serve"), want: "unknown"},
		{name: "Python", base: base, files: python, image: image("shop"), want: "binary-mismatch"},
		{name: "an unknown wrapper", base: base, files: files{arm64("app")}, image: image("shop"), want: "binary-mismatch: /usr/local/bin/shop, which /app runs,"},
		{name: "a subcommand", base: base, files: files{arm64("app")}, image: image("serve"), want: "starts"},
		{name: "Python's argument", base: base, files: python, image: image("/etc/shop.yaml"), want: "starts"},
	})
}

func TestUser(t *testing.T) {
	as := func(user string, argv ...string) Image { return Image{User: user, Entrypoint: argv} }
	base := withTools(arm64("app"), file{Path: "root/", Mode: 0o700}, arm64("root/app"), mode(text("own.sh", "#!/bin/sh\n"), 0o700), mode(arm64("group"), 0o750))
	play(t, []scene{
		{name: "named", base: base, image: as("shop:shop", "/app"), want: "starts"},
		{name: "no such user", base: base, image: as("web", "/app"), want: "?cannot-start: the container runs as web, and web is not in the image's /etc/passwd"},
	})
	var scenes []scene
	id := int64(1000)
	for command, want := range map[string]string{
		"/app":          "starts",
		"/root/app":     "?cannot-start: the command /root/app is in /root, which is closed to user 1000",
		"env /root/app": "cannot-start: /root/app, which /usr/bin/env runs, is in /root",
		"/own.sh":       "cannot-start: the command /own.sh is closed to user 1000: its mode is 0700",
		"env /group":    "starts", // the pod is not in view, and may add the group
	} {
		container := corev1.Container{SecurityContext: &corev1.SecurityContext{RunAsUser: &id}}
		scenes = append(scenes, scene{name: command, base: base, image: as("web", strings.Fields(command)...), container: container, want: want})
	}
	play(t, scenes)
}

func TestFileCapabilities(t *testing.T) {
	const netBindService, netAdmin = "\x00\x04\x00\x00", "\x00\x10\x00\x00"
	type list = []corev1.Capability
	for _, c := range []struct {
		effective, permitted string
		add, drop            list
		starts               bool
	}{
		{"\x01", netBindService, nil, nil, true},
		{"\x01", netBindService, nil, list{"ALL"}, false},
		{"\x01", netBindService, nil, list{"net_bind_service"}, false},
		{"\x01", netBindService, list{"CAP_NET_BIND_SERVICE"}, list{"ALL"}, true},
		{"\x00", netBindService, nil, list{"ALL"}, true},
		{"\x01", netAdmin, nil, nil, false},
		{"\x01", netAdmin, list{"ALL"}, nil, true},
	} {
		var archive bytes.Buffer
		w, data := tar.NewWriter(&archive), arm64("app").Data
		attribute := map[string]string{"SCHILY.xattr.security.capability": c.effective + "\x00\x00\x02" + c.permitted + strings.Repeat("\x00", 12)}
		err := w.WriteHeader(&tar.Header{Name: "app", Mode: 0o755, Size: int64(len(data)), PAXRecords: attribute})
		_, errWrite := w.Write(data)
		if err := errors.Join(err, errWrite, w.Close()); err != nil {
			t.Fatal(err)
		}
		summary, err := layer.Read(t.Context(), &archive)
		if err != nil {
			t.Fatal(err)
		}
		spec := &corev1.Container{SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: c.add, Drop: c.drop}}}
		got := Trace(layer.Merge([]*layer.Summary{summary}), "linux/arm64", NewProcess(runs("/app"), Container{Spec: spec, Pod: &corev1.PodSpec{}}))
		if got.Failed() == c.starts {
			t.Errorf("%+v gives %v", c, got.Faults)
		}
	}
}
