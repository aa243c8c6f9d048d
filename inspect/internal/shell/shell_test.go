package shell

import (
	"slices"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// recorder is a system in which nothing is known. It lists what is given to "run".
type recorder struct{ runs []string }

var unsure = Outcome{Status: Unsure, Stdout: cmdline.Unknown}

func (r *recorder) Run(c Command) Outcome {
	line := strings.NewReplacer(cmdline.Several, "...", cmdline.Unknown, "?").Replace(strings.Join(c.Argv[1:], "|"))
	if c.Argv[0] == "run" && !slices.Contains(r.runs, line) {
		r.runs = append(r.runs, line)
	}
	return unsure
}
func (*recorder) Find(Command) Outcome         { return unsure }
func (*recorder) Source(Command) Outcome       { return unsure }
func (*recorder) Test(_, _ string) Outcome     { return unsure }
func (*recorder) Glob(string) ([]string, bool) { return nil, false }
func (*recorder) Write(string)                 {}

func runs(code string) string {
	r := &recorder{}
	new(Interpreter).Run(r, Script{Command: Command{Argv: []string{"/start", "a", "b c"}, Dir: "/"}, Code: code, Bash: true})
	slices.Sort(r.runs)
	return strings.Join(r.runs, " ")
}

var scripts = map[string]string{
	`run "$@" $2 "$*" $#`:                                  "a|b c|b|c|a b c|2",
	`shift; set -- x "$@"; run "${@:2}" "${1:0:1}"`:        "b c|x",
	`p=/a/b.sh; run ${p##*/} ${p%.sh} ${p/b/c} ${#p}`:      "b.sh|/a/b|/a/c.sh|7",
	`run "${x:-d}" ${x:+e} ${y:=f} $y`:                     "d|f|f",
	`x=1; f() { local x=2; run $x; }; f; (x=3); run $x`:    "1 2",
	`n=x; x=1; run ${!n} $((x + 2)) {a,b}c`:                "1|3|ac|bc",
	`a=(x "y z"); a+=(w); run "${a[@]}" ${#a[@]}`:          "x|y z|w|3",
	`IFS=:; p=a:b; set -- $p; run "$@"`:                    "a|b",
	`if ask; then run 1; else run 2; fi; false && run 3`:   "1 2",
	`case $1 in b) run 1 ;; a) run 2 ;& *) run 3 ;; esac`:  "2 3",
	`case v$(ask) in a*) run 1 ;; v1) run 2 ;; esac`:       "2",
	`for x in 1 2 3; do [ $x = 3 ] && break; run $x; done`: "1 2",
	`while [ $# -gt 0 ]; do run "$1"; shift; done`:         "a b c",
	`set -e; false; run 1`:                                 "",
	`run "/x/$(ask)" $(ask) "$(echo a)"`:                   "/x/?|...|a",
	`cd /a/b; cd ..; eval 'run $PWD'`:                      "/a",
	`[[ $1 =~ ^a$ && -z $x ]] || exit; run 1`:              "1",
	`printf '%s\n' a b | while read -r x; do run $x; done`: "a b",
}

func TestRun(t *testing.T) {
	for code, want := range scripts {
		if got := runs(code); got != want {
			t.Errorf("%s runs %q, want %q", code, got, want)
		}
	}
}

func TestLongValuesCountTowardsTheLimit(t *testing.T) {
	const grow = `x=aaaaaaaa; for i in {1..12}; do x=$x$x; done; `
	for _, code := range []string{`for i in {1..1000}; do declare "v$i=$x/$i"; done`, `: $x{1..999}`} {
		var in Interpreter
		if in.Run(&recorder{}, Script{Command: Command{Argv: []string{"/start"}, Dir: "/"}, Code: grow + code, Bash: true}); !in.Exhausted() {
			t.Errorf("%s took only %d steps", code, in.steps)
		}
	}
}

func FuzzRun(f *testing.F) {
	for code := range scripts {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		if first, second := runs(code), runs(code); first != second {
			t.Errorf("it runs %q, and then %q", first, second)
		}
	})
}
