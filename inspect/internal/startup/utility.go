package startup

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/inspect/internal/shell"
	"github.com/archcheck/archcheck/internal/oci/platform"
)

// utilities are the standard tools. They change no file but as [tracer.utility] says.
var utilities = strings.Fields(`[ addgroup adduser arch awk base64 basename cat chgrp chmod chown cp curl cut date dd df dirname du echo egrep
	envsubst expr false find getconf getent git grep groupadd groupmod gunzip gzip head hostname id install kill ln locale logger ls md5sum
	mkdir mkfifo mktemp mountpoint mv nc nproc od pgrep pidof printenv printf ps pwd readlink realpath rm rmdir rsync sed seq setcap sha1sum
	sha256sum sleep sort stat sync tail tar tee test touch tput tr true tty uname uniq unzip useradd usermod wc wget which whoami xargs
	bzcat xzcat zcat zstd`)

func isUtility(program string) bool { return slices.Contains(utilities, path.Base(program)) }

// isApplet reports whether a BusyBox shell may have a command built in.
func isApplet(name string) bool {
	others := strings.Fields("httpd crond syslogd nslookup ping ip run-parts")
	if slices.Contains(others, name) {
		return true
	}
	return isUtility(name) && !slices.Contains([]string{"curl", "git", "rsync", "envsubst"}, name)
}

// knownByName reports whether what a program does is known without reading it.
func knownByName(program string) bool {
	name := path.Base(program)
	return isUtility(name) || cmdline.IsWrapper(name) || supervisors[name] != nil || slices.Contains(installers, name)
}

// machines are what uname -m prints, where that is not the architecture's name.
var machines = map[string]string{
	"amd64": "x86_64", "arm64": "aarch64", "386": "i686", "loong64": "loongarch64", "mips64le": "mips64",
	"arm": "armv" + cmdline.Unknown, // it depends on the node
}

// utility works out what a standard tool prints, and which files it changes.
func (t *tracer) utility(argv []string) {
	name, args := path.Base(argv[0]), argv[1:]
	operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	each := func(p *places) {
		for _, operand := range operands {
			t.note(p, operand)
		}
	}
	switch name {
	case "cp", "mv", "ln", "install", "rsync":
		t.copyFiles(name, args, operands)
	case "chmod", "chown", "chgrp", "setcap", "mkdir", "touch", "mkfifo", "rm", "find":
		each(&t.touched)
		if name == "find" {
			t.outcome.Stdout = t.findScripts(args)
		}
	case "tee":
		each(&t.written)
	case "sed":
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-i") }) {
			each(&t.written)
		}
	case "curl", "wget", "tar", "unzip", "git", "gunzip", "gzip", "zstd", "dd":
		t.download(name, args, operands)
	case "useradd", "adduser", "usermod", "groupadd", "addgroup", "groupmod":
		t.write("/etc/passwd")
		t.write("/etc/group")
	case "sort":
		t.outcome.Stdout = t.stdin
	case "grep":
		// Scripts test what uname prints so.
		if len(args) == 2 && args[0] == "-q" && args[1] == regexp.QuoteMeta(args[1]) && t.stdin != "" && cmdline.Known(t.stdin+args[1]) {
			t.outcome.Status = shell.StatusOf(strings.Contains(t.stdin, args[1]))
		}
	case "true", "false":
		t.outcome.Status = shell.StatusOf(name == "true")
	case "which":
		if len(operands) == 1 {
			t.outcome = t.locate(operands[0], t.program)
		}
	default:
		if text := t.prints(name, args, operands); text != "" {
			t.outcome.Status, t.outcome.Stdout = shell.Success, text+"\n"
		}
	}
}

// prints returns the line that a tool prints, or "" if it is not known.
func (t *tracer) prints(name string, args, operands []string) string {
	arch := platform.Arch(t.platform)
	switch strings.Join(append([]string{name}, args...), " ") {
	case "uname -m", "uname --machine", "arch", "apk --print-arch":
		return cmp.Or(machines[arch], arch)
	case "dpkg --print-architecture":
		return cmp.Or(map[string]string{"386": "i386", "ppc64le": "ppc64el", "mips64le": "mips64el", "arm": "arm" + cmdline.Unknown}[arch], arch)
	case "uname", "uname -s":
		return "Linux"
	case "id -u":
		if t.user.known {
			return strconv.FormatInt(t.user.id, 10)
		}
	}
	if len(operands) != 1 || !cmdline.Known(operands[0]) {
		return ""
	}
	switch file := t.lookup(operands[0]); {
	case name == "dirname":
		return path.Dir(strings.TrimSuffix(operands[0], "/"))
	case name == "basename":
		return path.Base(operands[0])
	case name == "realpath", name == "readlink" && len(args) > 1:
		if file.Outcome == layer.Found {
			return file.Path
		}
	}
	return ""
}

// findScripts returns what find prints if it only lists the files of one folder.
// Only programs and scripts are in view, and a last line stands for the others.
func (t *tracer) findScripts(args []string) string {
	plain := func(arg string) bool {
		return !strings.HasPrefix(arg, "-") || slices.Contains([]string{"-follow", "-type", "-print"}, arg)
	}
	if len(args) == 0 || !cmdline.Known(args[0]) || slices.ContainsFunc(args, func(arg string) bool { return !plain(arg) }) {
		return cmdline.Unknown
	}
	var out strings.Builder
	for name := range t.fs.Files(t.absolute(args[0])) {
		out.WriteString(path.Join(args[0], name) + "\n")
	}
	return out.String() + cmdline.Unknown
}

// valueOf returns the argument after any of some options.
func valueOf(args []string, options ...string) string {
	for i, arg := range args {
		option, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(options, option):
		case joined:
			return value
		case i+1 < len(args):
			return args[i+1]
		}
	}
	return ""
}

func (t *tracer) copyFiles(tool string, args, operands []string) {
	folder := valueOf(args, "-t", "--target-directory")
	target, sources := folder, slices.DeleteFunc(slices.Clone(operands), func(operand string) bool {
		isInstallOption := tool == "install" && operand == valueOf(args, "-m", "-o", "-g")
		return operand == folder || isInstallOption
	})
	if folder == "" && len(sources) > 1 {
		target, sources = sources[len(sources)-1], sources[:len(sources)-1]
	}
	into := folder != "" || len(sources) > 1 || strings.HasSuffix(target, "/") || strings.Trim(target, cmdline.Unknown) == ""
	if !into && tool != "rsync" && !slices.Contains(args, "-T") {
		into = t.lookup(target).Kind == layer.Folder
	}
	for _, source := range sources {
		to := target
		if into {
			to = cmp.Or(target, ".") + "/" + path.Base(source)
		}
		if tool == "ln" && !path.IsAbs(source) && cmdline.Known(source) {
			source = path.Dir(t.absolute(to)) + "/" + source
		}
		// What a folder or a pattern brings is mostly new, and replaces no program.
		isFolder := t.lookup(source).Kind == layer.Folder || strings.Contains(source, cmdline.Several)
		if isFolder && tool != "ln" {
			t.note(&t.supplied, to)
			t.copyFolder(source, target)
		} else {
			t.copy(source, to)
		}
	}
	if tool != "ln" {
		t.warnOfCopies(sources)
	}
}

// copyFolder takes note of the programs in a folder that may replace others.
func (t *tracer) copyFolder(source, target string) {
	if !cmdline.Known(source) {
		return
	}
	for name := range t.fs.Files(t.absolute(source)) {
		for _, to := range []string{path.Join(target, name), path.Join(target, path.Base(source), name)} {
			if t.lookup(to).Outcome == layer.Found {
				t.write(to)
			}
		}
	}
}

// warnOfCopies warns of the foreign programs among the files and folders that are copied.
func (t *tracer) warnOfCopies(sources []string) {
	var names []string
	for _, source := range sources {
		if source = t.absolute(source); cmdline.Known(source) {
			names = append(names, source)
			for name := range t.fs.Files(source) {
				names = append(names, path.Join(source, name))
			}
		}
	}
	if fault := foreignAmong(t.fs, t.platform, names, "the container copies"); fault != nil {
		t.warn(*fault)
	}
}

// download takes note of where a tool that fetches or unpacks may put files.
func (t *tracer) download(tool string, args, operands []string) {
	t.busy = true
	for i, arg := range args {
		// The output may follow a run of switches, as in curl -fsSLo.
		letter := map[string]string{"curl": "o", "wget": "O"}[tool]
		short := letter != "" && strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.HasSuffix(arg, letter)
		if short && i+1 < len(args) {
			t.write(args[i+1])
			return
		}
	}
	if file := valueOf(args, "--output", "--output-document", "of"); file != "" {
		t.write(file)
		return
	}
	savesHere := slices.ContainsFunc(args, func(arg string) bool {
		hasFlagO := strings.HasPrefix(arg, "-") && strings.Contains(arg, "O")
		return arg == "--remote-name" || hasFlagO
	})
	if tool == "curl" && !savesHere {
		return
	}
	folder := t.resolved(cmp.Or(valueOf(args, "-C", "--directory", "-d", "-P", "--directory-prefix", "--output-dir"), "."))
	unpacks := tool == "tar" || tool == "unzip"
	switch {
	case tool == "curl", tool == "wget":
		t.note(&t.supplied, folder)
	case unpacks && strings.Trim(folder, cmdline.Unknown+"/") == "":
		t.installed = true
	default:
		t.note(&t.supplied, folder)
		for _, operand := range operands {
			t.note(&t.supplied, strings.TrimSuffix(operand, ".gz"))
		}
	}
}

// locate looks for a program as "command -v" does, on behalf of a script.
func (t *tracer) locate(name, by string) shell.Outcome {
	c := t.child(t.command())
	c.program = name
	if !cmdline.Known(name) {
		return shell.Outcome{Status: shell.Unsure, Stdout: cmdline.Unknown, Utility: true}
	}
	full, _, ok := c.find(&start{argv: []string{name}, role: Command, by: by})
	switch {
	case ok:
		return shell.Outcome{Stdout: fmt.Sprintln(full), Utility: true}
	case c.Failed():
		return shell.Outcome{Status: shell.Failure, Fault: c.failure(), Utility: true}
	}
	return shell.Outcome{Status: shell.Unsure, Stdout: cmdline.Unknown, Utility: true}
}
