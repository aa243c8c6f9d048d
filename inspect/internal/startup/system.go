package startup

import (
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/inspect/internal/shell"
)

// system is the container as one script sees it. It is a [shell.System].
type system struct {
	*tracer
	script string
	// applets says that the shell is BusyBox.
	applets bool
}

func (s *system) Run(command shell.Command) shell.Outcome {
	c := s.child(command)
	c.run(&start{argv: command.Argv, role: Command, by: s.script, applets: s.applets})
	return s.reap(c)
}

func (s *system) Find(command shell.Command) shell.Outcome {
	return s.child(command).locate(command.Argv[0], s.script)
}

func (s *system) Source(command shell.Command) shell.Outcome {
	c := s.child(command)
	c.outcome.Status, c.program = shell.Unsure, command.Argv[0]
	if cmdline.Known(c.program) && c.lookup(c.program).Outcome == layer.Hidden {
		c.outcome.Stdout = cmdline.Unknown
	}
	if !cmdline.Known(c.program) {
		c.giveUp("%s sources a file that is settled at run time", quote(s.script))
	} else if code, ok := c.readScript(c.program, s.script); ok {
		c.outcome = shell.Outcome{Stdout: code}
	}
	return s.reap(c)
}

func (s *system) Write(name string) { s.write(name) }

func (s *system) Test(operator, name string) shell.Outcome {
	unsure := shell.Outcome{Status: shell.Unsure}
	file := s.lookup(name)
	staysExecutable := operator == "-x" && file.Exec != 0
	switch {
	case file.Outcome == layer.Hidden, s.Incomplete:
		return unsure
	case file.Outcome != layer.Found:
		return s.testAbsent(operator, name, file)
	case s.touched.covers(file.Path) && !staysExecutable:
		return unsure
	case operator == "-L", operator == "-h":
		// Where a link leads is mostly read from ls, which is not followed.
		dir, base := path.Split(name)
		if file.Path == path.Join(s.lookup(dir).Path, base) {
			return shell.Outcome{Status: shell.Failure}
		}
	}
	holds, ok := map[string]bool{
		"-e": true, "-a": true, "-f": file.Kind == layer.Regular, "-d": file.Kind == layer.Folder,
		"-x": file.Exec != 0 && s.denies(file, mayExecute) == nil, "-r": s.denies(file, mayRead) == nil,
	}[operator]
	if !ok {
		return unsure
	}
	return shell.Outcome{Status: shell.StatusOf(holds)}
}

// runtimeFiles are made by one runtime or another.
var runtimeFiles = places{"/.dockerenv", "/run/.containerenv", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// testAbsent answers a test of a file that the image lacks. Where a script
// looks for a program, the answer has the fault that an exit would be due to.
func (s *system) testAbsent(operator, name string, file layer.Node) shell.Outcome {
	isProgram := operator == "-x" || strings.HasSuffix(path.Dir(name), "bin")
	made := s.touched.covers(file.Path) || s.busy
	isLink := operator == "-L" || operator == "-h"
	mayExist := s.installed || s.maySupply(name) || runtimeFiles.covers(name)
	mayBeNewData := made && !isProgram
	if isLink || mayExist || mayBeNewData {
		return shell.Outcome{Status: shell.Unsure}
	}
	if isProgram {
		return s.locate(name, s.script)
	}
	return shell.Outcome{Status: shell.Failure}
}

// Glob lists only programs, scripts and links, since other files are not kept by name.
func (s *system) Glob(pattern string) (paths []string, all bool) {
	dir, base := path.Split(pattern)
	if strings.ContainsAny(dir, "*?[\\") {
		return nil, false
	}
	folder := s.lookup(dir)
	for _, name := range s.fs.List(dir) {
		matches, _ := path.Match(base, name)
		if matches && !strings.HasPrefix(name, ".") && s.lookup(dir+name).Outcome == layer.Found {
			paths = append(paths, dir+name)
		}
	}
	changed := s.installed || s.busy || slices.ContainsFunc(slices.Concat(s.written, s.supplied, s.Mounts), places{path.Clean(dir)}.covers)
	listsScripts := folder.Outcome == layer.Found && path.Ext(base) == ".sh"
	listed := folder.Outcome == layer.Absent || listsScripts
	return paths, listed && !changed
}
