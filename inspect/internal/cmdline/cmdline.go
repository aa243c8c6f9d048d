// Package cmdline works out which command a wrapper such as tini, or a shell,
// goes on to run. It looks at text only, and gives no answer unless it is sure.
package cmdline

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Stand-ins for words that are not known. No real argument holds a NUL.
const (
	// Unknown is text that is settled only at run time.
	Unknown = "\x00"
	// Several is any number of such words.
	Several = Unknown + Unknown
)

// Known reports whether text is free of stand-ins.
func Known(text string) bool { return !strings.Contains(text, "\x00") }

// Call is a command that another command runs.
type Call struct {
	Argv []string
	// Env holds the variables that change.
	Env map[string]string
	// Dir is the new working folder, and User the new user, if they change.
	Dir, User string
}

// steers reports whether a variable bears on how programs and libraries are found.
func steers(name string) bool {
	return name == "PATH" || name == "LD_LIBRARY_PATH" || name == "LD_PRELOAD" || name == "BASH_ENV"
}

func (c *Call) set(name, value string) {
	if c.Env == nil {
		c.Env = map[string]string{}
	}
	c.Env[name] = value
}

// grammar is the command line of a wrapper: options, operands, then the command.
type grammar struct {
	switches string // options without a value
	valued   string // options with one
	operands int
	// user lists the options that name the new user, or is "1" if the first operand does.
	user string
	// assigns says that NAME=VALUE words may precede the command.
	assigns bool
}

var wrappers = map[string]grammar{
	"tini":      {switches: "-s -v -w -g", valued: "-p -e"},
	"dumb-init": {switches: "-c -v --single-child --verbose", valued: "-r --rewrite"},
	"catatonit": {switches: "-g"},
	"go-runner": {switches: "-also-stdout --also-stdout -redirect-stderr --redirect-stderr", valued: "-log-file --log-file"},
	"gosu":      {operands: 1, user: "1"},
	"su-exec":   {operands: 1, user: "1"},
	"setuidgid": {operands: 1, user: "1"},
	"setuser":   {operands: 1, user: "1"},
	"chpst":     {switches: "-v -P -0 -1 -2", valued: "-u -U -b -e -n -l -L -m -d -o -p -f -c", user: "-u"},
	"chroot":    {switches: "--skip-chdir", valued: "--userspec --groups", operands: 1, user: "--userspec"},
	"sudo":      {switches: "-E -H -n --preserve-env --set-home", valued: "-u -g --user --group", user: "-u --user", assigns: true},
	"fixuid":    {switches: "-q"},
	"ionice":    {switches: "-t", valued: "-c -n"},
	"chrt":      {switches: "-b -f -i -o -r --batch --fifo --idle --other --rr", operands: 1},
	"prlimit":   {switches: "--as --core --memlock --nofile --nproc --stack"},
	"numactl":   {switches: "-l --localalloc", valued: "-i -m -N --interleave --membind --cpunodebind"},
	"taskset":   {switches: "-a -c --all-tasks --cpu-list", operands: 1},
	"flock":     {switches: "-s -x -e -n -o -F --shared --exclusive --nonblock --close --no-fork", valued: "-w -E --wait --timeout", operands: 1},
	"xvfb-run":  {switches: "-a -d -l --auto-servernum --auto-display", valued: "-e -f -n -p -s -w --server-num --server-args"},

	"cd":               {operands: 1}, // execline's
	"with-contenv":     {},
	"s6-setuidgid":     {operands: 1, user: "1"},
	"s6-envuidgid":     {operands: 1},
	"s6-envdir":        {switches: "-I -i -f -n -L", operands: 1},
	"s6-notifyoncheck": {switches: "-d", valued: "-3 -s -T -t -w -n -c"},

	"setpriv": {
		switches: "--clear-groups --keep-groups --init-groups --nnp --no-new-privs",
		valued:   "--reuid --regid --ruid --rgid --euid --egid --groups --inh-caps --ambient-caps --bounding-set",
		user:     "--reuid --euid",
	},
	"nice":    {valued: "-n --adjustment"},
	"nohup":   {},
	"setsid":  {switches: "-c -f -w --ctty --fork --wait"},
	"stdbuf":  {valued: "-i -o -e --input --output --error"},
	"timeout": {switches: "-v --verbose --foreground --preserve-status", valued: "-k -s --kill-after --signal", operands: 1},
	"env":     {switches: "- -i -v --ignore-environment --debug", valued: "-u -C -S --unset --chdir --split-string", assigns: true},
}

// releaseName matches the names under which init programs are downloaded.
var releaseName = regexp.MustCompile(`^(tini|dumb-init|catatonit|gosu)([-_.](static|muslc|linux|v?\d[\d.]*|amd64|x86_64|arm64|aarch64|arm(hf|el)|ppc64(le|el)|s390x|i386))+$`)

func wrapperName(program string) string {
	name := path.Base(program)
	if m := releaseName.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	if name == "docker-init" {
		return "tini"
	}
	return name
}

// IsWrapper reports whether a program is one that [Unwrap] knows.
func IsWrapper(program string) bool {
	_, ok := wrappers[wrapperName(program)]
	return ok || IsSu(program)
}

// IsSu reports whether a program has the command line of su.
func IsSu(program string) bool { return path.Base(program) == "su" || path.Base(program) == "runuser" }

// Unwrap returns the command that the wrapper argv[0] runs, or nil.
func Unwrap(argv []string) *Call {
	if IsSu(argv[0]) {
		return unwrapSu(argv[1:])
	}
	name := wrapperName(argv[0])
	g, ok := wrappers[name]
	if !ok {
		return nil
	}
	call, args := &Call{}, argv[1:]
	if name == "sudo" {
		call.User = "0"
	}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if args[0] == "--" {
			args = args[1:]
			break
		}
		var option, value string
		if option, value, args, ok = g.option(args); !ok {
			return nil
		}
		if slices.Contains(strings.Fields(g.user), option) {
			call.User = value
		}
		if name == "env" {
			if args, ok = call.envOption(option, value, args); !ok {
				return nil
			}
		}
	}
	for g.assigns && len(args) > 0 && strings.Contains(args[0], "=") {
		variable, value, _ := strings.Cut(args[0], "=")
		call.set(variable, value)
		args = args[1:]
	}
	if len(args) <= g.operands || strings.HasPrefix(args[g.operands], "-") {
		return nil
	}
	if name == "chroot" && args[0] != "/" {
		return nil
	}
	if name == "cd" {
		call.Dir = args[0]
	}
	if g.user == "1" {
		call.User = args[0]
	}
	call.Argv = args[g.operands:]
	return call
}

// unwrapSu reads the arguments of su or runuser, whose options may follow the user.
func unwrapSu(args []string) *Call {
	g := grammar{switches: "- -l -m -p --login --preserve-environment", valued: "-c -s -u -g -G --command --shell --user --group"}
	call, shell := &Call{}, []string{"/bin/sh"}
	var code, operands []string
	for len(args) > 0 && args[0] != "--" {
		if !strings.HasPrefix(args[0], "-") {
			operands, args = append(operands, args[0]), args[1:]
			continue
		}
		option, value, rest, ok := g.option(args)
		if !ok {
			return nil
		}
		args = rest
		switch option {
		case "-", "-l", "--login":
			shell = append(shell, "-l")
		case "-c", "--command":
			code = []string{"-c", value}
		case "-s", "--shell":
			shell[0] = value
		case "-u", "--user":
			call.User = value
		}
	}
	operands = append(operands, args[min(1, len(args)):]...)
	switch {
	case len(operands) == 0 && code == nil:
		return nil
	case len(operands) == 0:
		call.User, call.Argv = "0", slices.Concat(shell, code)
	case call.User != "":
		call.Argv = operands
	default:
		call.User, call.Argv = operands[0], slices.Concat(shell, code, operands[1:])
	}
	return call
}

// option takes the first option off args. It fails on one that is not known,
// since that may take a value or run nothing.
func (g grammar) option(args []string) (option, value string, rest []string, ok bool) {
	word, rest := args[0], args[1:]
	is := func(list, option string) bool { return slices.Contains(strings.Fields(list), option) }
	option, value, _ = strings.Cut(word, "=")
	switch {
	case !Known(option):
		return "", "", nil, false
	case is(g.valued, word) && len(rest) > 0:
		return word, rest[0], rest[1:], true
	case is(g.switches, option), len(option) > 2 && option != word && is(g.valued, option):
		return option, value, rest, true
	case len(word) > 2 && is(g.valued, word[:2]):
		return word[:2], word[2:], rest, true
	case len(word) > 2 && word[2] != '-' && is(g.switches, word[:2]):
		return word[:2], "", slices.Concat([]string{"-" + word[2:]}, rest), true
	}
	return "", "", nil, false
}

func (c *Call) envOption(option, value string, args []string) ([]string, bool) {
	switch option {
	case "-", "-i", "--ignore-environment":
		c.set("PATH", Unknown) // each C library has its own default
		c.set("LD_LIBRARY_PATH", "")
	case "-u", "--unset":
		c.set(value, Unknown)
	case "-C", "--chdir":
		c.Dir = value
	case "-S", "--split-string":
		words := strings.Fields(value)
		// Quotes, escapes and variables hide where the later words start.
		if i := slices.IndexFunc(words, func(w string) bool { return strings.ContainsAny(w, `'"\$#`) }); i >= 0 {
			words = append(words[:i], Several)
		}
		return append(words, args...), len(words) > 0
	}
	return args, true
}

// Redact returns a command line that starts the same programs as argv, without
// the arguments and variables that play no part in that, and may be secrets.
func Redact(argv []string) []string {
	program := argv[0]
	if len(argv) == 1 {
		return argv[:1:1]
	}
	switch {
	case IsShell(program):
		if shell, ok := ParseShell(argv); ok && !shell.Inline && !shell.Profile && len(shell.Operands) <= 1 {
			return argv
		}
		// Options alone, as in a #! line, are no secret.
		if len(argv) == 2 && strings.HasPrefix(argv[1], "-") && !strings.Contains(argv[1], " ") {
			return argv
		}
	case path.Base(program) == "busybox":
		return append([]string{program}, Redact(argv[1:])...)
	}
	call := Unwrap(argv)
	if call == nil || call.User != "" {
		return []string{program, Several}
	}
	out := []string{program}
	if call.Dir != "" {
		out = append(out, "-C", call.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(call.Env)) {
		if steers(name) {
			out = append(out, name+"="+call.Env[name])
		}
	}
	for range wrappers[wrapperName(program)].operands {
		out = append(out, "_")
	}
	return append(out, Redact(call.Argv)...)
}
