package script

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/inspect/internal/shell"
)

// places are where scripts hold a secret, which stands at each @@.
var places = []string{
	`X=@@`, `export X="@@" Y='@@'`, `local a=@@`, `X=(a @@)`, `X+=@@`, `declare -A m=([a]=@@)`, `: "${X:=@@}" "${Y:?@@}"`, `x=${1:-@@}`,
	`app @@`, `app --key @@ --key=@@ -p@@`, `exec app -a @@`, `set -- app @@ "$@"`, `set -- "$@" @@`, `login @@`, `X=@@ app`,
	`exec env X=@@ gosu shop app @@`, `sudo X=@@ app`, `sh -c "app @@ $X" x @@`, `su shop -c 'X=@@ app'`, `eval "X=@@"`, `eval app @@`, `trap 'app @@' EXIT`,
	`echo @@ | app`, `echo "root:@@" | chpasswd`, `printf %s @@`, `app <<< @@`, "app <<EOF\n@@\nEOF", "# @@", `x=$(app @@)`, "x=`app @@`",
	`curl -u me:@@ https://me:@@@host/@@`, `app "db://me:@@@$HOST/a"`, `app "$USER:@@@host"`, `curl -H "Authorization: Bearer @@"`,
	`[ "$X" = @@ ]`, `[[ $PASSWORD == @@ ]]`, `case $X in @@) ;; esac`, `for x in @@; do :; done`, `sed -i "s/a/@@/" f`, `x=${y/a/@@}`,
	`CMD="app --key @@"; $CMD`, `cmd=(app @@); "${cmd[@]}"`, `APP_PASSWORD=/@@`, `app --token /@@`, `x=$(( $(app @@) + 1 ))`, `x=$'@@'`,
	`curl --user=me:@@`, `app --user=@@ --mode=@@`, `LOGIN_USER=me:@@`, `export "X=@@"`, `eval app "@@"`, `wait-for db -- app @@`,
	`X=pa$@@`, `PASSWORD="pa$@@"`, `app -ppa$@@`, `exec s6-notifyoncheck cd /srv app @@`, `exec flock /lock app @@`, `java -Ddb.login=@@`, `AUTH_DIR=@@`,
	`run() { "$@"; }; run app @@`, `as() { X=$1; shift; "$@"; }; as @@ app`, `TOKEN=$1; [ "$TOKEN" = @@ ]`, `SERVICE=@@`, `case $X in a\ 1\ @@) ;; esac`, `X=a\ @@`,
}

func TestSecretsAreDropped(t *testing.T) {
	texts := map[string]string{
		"#!/usr/bin/env -S X=@@ node --key=@@\n": "/a", "#!/command/execlineb -P\nexport X @@\ndefine Y @@\napp @@": "/a", "X=@@\nY=two @@\n@@\n": "/a/.env",
		"[supervisord]\n[inet_http_server]\npassword=@@\n[program:a]\ncommand=app @@\nenvironment=X=\"@@\",Y=@@": "/a.conf",
	}
	for _, place := range places {
		texts["#!/bin/bash\n"+place+"\n"] = "/a"
	}
	for text, name := range texts {
		for _, secret := range []string{"swordfish", "Hunter2", "MY_OWN_WORD", "482913", "k3Jd9+xQ/7a="} {
			script := Read(name, []byte(strings.ReplaceAll(text, "@@", secret)), true)
			kept, err := json.Marshal(script)
			if err != nil || script == nil || strings.Contains(string(kept), secret[:5]) {
				t.Errorf("%q keeps %s", text, kept)
			} else if strings.HasPrefix(text, "#!/bin/bash") && (script.Code == "" || shell.Parse(script.Code) == nil) {
				t.Errorf("%q gives no valid code: %q", text, script.Code)
			}
		}
	}
}

func TestBase64IsNoPath(t *testing.T) {
	for word, want := range map[string]bool{
		"/k3Jd9+xQ/7aB": false, "/Zq8/vW2nR+t": false, "/usr/lib/x86_64-linux-gnu": true, "/app/Sonarr": true, "/opt/OpenJDK17U/bin": true, "/usr/X11R6": true,
	} {
		if code := redact("X=" + word); strings.Contains(code, word) != want {
			t.Errorf("%s gives %s", word, code)
		}
	}
}

func TestInterpreter(t *testing.T) {
	for text, want := range map[string]string{
		"#! /bin/sh\t-eu \n":          `["/bin/sh" "-eu"]`,
		"#!/bin/sh\r\n":               `["/bin/sh\r"]`,
		"#!/usr/bin/env bash\n":       `["/usr/bin/env" "bash"]`,
		"#!/usr/bin/env bash -e\n":    `["/usr/bin/env" "bash -e"]`,
		"#!/usr/bin/env -S bash -e\n": `["/usr/bin/env" "bash" "-e"]`,
		"#!\n":                        `[]`,
	} {
		if got := fmt.Sprintf("%q", interpreter([]byte(text))); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
	if Read("/a.sh", []byte(strings.Repeat("if a;then\n", 5000)+"a\n"+strings.Repeat("fi\n", 5000)), true) != nil {
		t.Error("a script was kept that is nested beyond the limit")
	}
	if Read("/a", []byte("#!/bin/sh\nexec /app\n"), false).Code != "" {
		t.Error("a part of a script was taken for the whole")
	}
}

func FuzzRead(f *testing.F) {
	for _, place := range places {
		f.Add("#!/bin/sh\n" + place)
	}
	f.Add("#!/bin/execlineb\nif { a } cd /x b")
	f.Add("[program:a]\ncommand=a")
	f.Fuzz(func(t *testing.T, text string) {
		if Read("/a.conf", []byte(text), true) == nil && strings.HasPrefix(text, "#!/") {
			t.Error("a script was not kept")
		}
	})
}
