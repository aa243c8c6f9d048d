package startup

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/inspect/internal/shell"
)

// supervisors are the programs that start what a folder or a file lists.
var supervisors map[string]func(t *tracer, argv []string, name string)

func init() {
	supervisors = map[string]func(*tracer, []string, string){
		"supervisord": (*tracer).supervisord,
		"s6-svscan":   (*tracer).scanFolder, "runsvdir": (*tracer).scanFolder, "svscan": (*tracer).scanFolder,
		"run-parts": (*tracer).runParts,
		// The /init of s6-overlay 3 and 2 goes on to these.
		"s6-overlay-suexec": (*tracer).s6Overlay, "init-stage1": (*tracer).s6Overlay,
	}
}

// supervise follows a process that this one keeps running. Its fault is this one's.
func (t *tracer) supervise(work func(c *tracer)) {
	if t.Failed() {
		return
	}
	c := t.child(t.command())
	work(c)
	o := t.reap(c)
	t.warnOfSurvived(o)
	var f *failure
	if errors.As(o.Fault, &f) {
		t.fail(f)
	} else if o.Lost != "" {
		t.giveUp("%s", o.Lost)
	}
}

// inView reports whether the image shows what is at a path, and gives up if not.
func (t *tracer) inView(name, supervisor string) bool {
	file := t.lookup(name)
	madeAtRunTime := file.Outcome == layer.Absent && t.maySupply(name)
	if file.Outcome == layer.Hidden || madeAtRunTime {
		t.giveUp("what %s starts is listed on a volume, or at run time", quote(supervisor))
	}
	return file.Outcome == layer.Found
}

// services returns the names of the folders in a folder that have a run script.
func (t *tracer) services(dir string) []string {
	names := t.fs.List(dir)
	for name := range t.fs.Files(dir) {
		names = append(names, strings.TrimSuffix(name, "/run"))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		has := func(file string) bool { return t.lookup(path.Join(dir, name, file)).Outcome != layer.Absent }
		return strings.Contains(name, "/") || name[0] == '.' || !has("run") || has("down")
	})
}

func (t *tracer) service(dir, supervisor string) {
	t.supervise(func(c *tracer) {
		c.Dir = dir
		c.run(&start{argv: []string{dir + "/run"}, role: Command, by: supervisor})
	})
}

// scanFolder follows s6-svscan and its like.
func (t *tracer) scanFolder(argv []string, name string) {
	dir := t.Dir
	if i := slices.IndexFunc(argv[1:], func(arg string) bool { return strings.ContainsAny(arg, "/"+cmdline.Unknown) }); i >= 0 {
		dir = t.resolved(argv[i+1])
	}
	if !t.inView(dir, name) {
		return
	}
	services := t.services(dir)
	for _, service := range services {
		t.service(path.Join(dir, service), name)
	}
	if len(services) == 0 {
		t.giveUp("the image has no service for %s to start", quote(name))
	}
}

// runParts follows the scripts of a folder for what they change.
func (t *tracer) runParts(argv []string, name string) {
	dir := t.resolved(argv[len(argv)-1])
	for _, part := range t.fs.List(dir) {
		(&system{tracer: t, script: name}).Run(t.command(path.Join(dir, part)))
	}
}

// s6Overlay follows the layout that https://github.com/just-containers/s6-overlay documents.
func (t *tracer) s6Overlay(argv []string, name string) {
	const legacy, sources = "/etc/services.d", "/etc/s6-overlay/s6-rc.d"
	// It makes its own copies of the scripts, with the execute bit.
	for _, dir := range []string{legacy, sources, "/etc/cont-init.d"} {
		t.note(&t.touched, dir)
	}
	t.runParts([]string{"/etc/cont-init.d"}, name)
	t.runParts([]string{"/etc/s6-overlay/scripts"}, name)
	if t.inView(legacy, name) {
		for _, service := range t.services(legacy) {
			t.service(legacy+"/"+service, name)
		}
	}
	if t.inView(sources, name) {
		t.s6Services(sources, name)
	}
	stage0 := slices.IndexFunc(argv, func(arg string) bool { return path.Base(arg) == "stage0" })
	if cmd := argv[max(stage0, 0)+1:]; len(cmd) > 0 {
		t.supervise(func(c *tracer) { c.run(&start{argv: cmd, role: Command, by: name}) })
	}
}

// s6Services follows the services of s6-rc that the user's bundles bring up.
func (t *tracer) s6Services(sources, name string) {
	has := func(parts ...string) bool { return t.lookup(path.Join(parts...)).Outcome == layer.Found }
	wanted := []string{sources + "/user", sources + "/user2", "/etc/s6-overlay/user-bundles.d/user", "/etc/s6-overlay/user-bundles.d/user2"}
	left := t.services(sources)
	for i := 0; i < len(wanted); i++ {
		left = slices.DeleteFunc(left, func(service string) bool {
			if !has(wanted[i], "contents.d", service) && !has(wanted[i], "dependencies.d", service) {
				return false
			}
			wanted = append(wanted, sources+"/"+service)
			t.service(sources+"/"+service, name)
			return true
		})
	}
	for _, service := range left {
		t.giveUp("it is not known whether s6 starts %s", quote(sources+"/"+service))
	}
}

// supervisord follows the programs of its configuration.
func (t *tracer) supervisord(argv []string, name string) {
	config := valueOf(argv, "-c", "--configuration")
	for _, usual := range []string{"supervisord.conf", "etc/supervisord.conf", "/etc/supervisord.conf", "/etc/supervisor/supervisord.conf"} {
		if config == "" && t.lookup(usual).Outcome != layer.Absent {
			config = usual
		}
	}
	files, programs := []string{t.resolved(cmp.Or(config, cmdline.Unknown))}, 0
	for i := 0; i < len(files); i++ {
		t.inView(files[i], name)
		script := t.lookup(files[i]).Content().Script
		if script == nil || script.Supervisord == nil {
			continue
		}
		for _, pattern := range script.Supervisord.Include {
			if i > 0 { // an included file includes no others
				break
			}
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(files[i]), pattern)
			}
			t.inView(path.Dir(pattern), name)
			matches, _ := (&system{tracer: t}).Glob(pattern)
			files = append(files, matches...)
		}
		for _, program := range script.Supervisord.Programs {
			programs++
			t.supervise(func(c *tracer) {
				if program.Code == "" {
					c.giveUp("a command in %s was not understood", quote(files[i]))
				} else if program.User == "" || c.become(program.User, files[i]) {
					c.interpret(&system{tracer: c, script: files[i]}, shell.Script{Command: shell.Command{Argv: []string{name}}, Code: program.Code})
				}
			})
		}
	}
	if programs == 0 {
		t.giveUp("no program was found in the configuration of %s", quote(name))
	}
}
