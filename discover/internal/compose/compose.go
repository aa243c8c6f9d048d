// Package compose reads what a Compose project says about the images of its
// services, and keeps the line of each value.
//
// Variables and .env files are compose-go's. Its loader is not used: it drops
// line numbers, and refuses a project for a missing env_file or an unset
// password, which a release gate neither has nor needs.
package compose

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// Project is a set of Compose files, merged.
type Project struct {
	// Services holds every service, whatever its profiles, by name.
	Services map[string]Service
	// Jobs are like services, but run to completion.
	Jobs map[string]Service
	// Uses lists the files that the given ones include or extend.
	Uses []string
}

// Service holds a service's fields. Each variable and volume is a field of its
// own, "environment.NAME" or "volumes.TARGET", since files merge them one by one.
type Service map[string]Value

// PreStart returns the containers that run before the service, with the fields that they set themselves.
func (s Service) PreStart() []Service {
	var hooks []Service
	for s[hookKey(len(hooks))].Node != nil {
		hook, prefix := Service{}, hookKey(len(hooks))+"."
		for key, value := range s {
			if name, ok := strings.CutPrefix(key, prefix); ok {
				hook[name] = value
			}
		}
		hooks = append(hooks, hook)
	}
	return hooks
}

// Inherited returns a pre_start container with the fields that it takes from the
// service. Its entrypoint and user are not among them: see createPreStartContainer
// in https://github.com/docker/compose/blob/main/pkg/compose/pre_start.go.
func (s Service) Inherited(hook Service) Service {
	shared := []string{"platform", "environment", "env_file", "volumes", "volumes_from"}
	if hook["image"].Node == nil {
		shared = append(shared, "image", "build", "pull_policy")
	}
	all := Service{}
	for key, value := range s {
		if field, _, _ := strings.Cut(key, "."); slices.Contains(shared, field) {
			all[key] = value
		}
	}
	maps.Copy(all, hook)
	return all
}

func hookKey(i int) string { return fmt.Sprint("pre_start.", i) }

// Value is a field with its variables filled in.
type Value struct {
	Node *yaml.Node
	File string
	// Written is a scalar's text before that, and Variables are those it used.
	Written   string
	Variables []Variable
}

// Source is a parsed file.
type Source struct {
	File string
	Docs []*yaml.Node
}

var topKeys = strings.Fields("version name services jobs networks volumes secrets configs include models")

// Is reports whether doc has the form of a Compose file.
func Is(doc *yaml.Node) bool {
	for key := range document.Pairs(doc) {
		if !slices.Contains(topKeys, key.Value) && !strings.HasPrefix(key.Value, "x-") {
			return false
		}
	}
	for _, service := range document.Pairs(document.Get(doc, "services")) {
		if document.String(service, "image") != "" || document.Get(service, "build") != nil || document.Get(service, "extends") != nil {
			return true
		}
	}
	for _, job := range document.Pairs(document.Get(doc, "jobs")) {
		if document.String(job, "image") != "" && document.Get(job, "triggers") != nil {
			return true
		}
	}
	includes := document.Items(doc, "include")
	return len(includes) > 0 && !slices.ContainsFunc(includes, namesNoFile)
}

func namesNoFile(include *yaml.Node) bool {
	isYAML := strings.HasSuffix(include.Value, ".yml") || strings.HasSuffix(include.Value, ".yaml")
	return !isYAML && document.Get(include, "path") == nil
}

// Load merges sources in order, with the environment and the .env beside the first.
func Load(disk document.Overlay, sources ...Source) (*Project, error) {
	l := loader{disk: disk, project: &Project{Services: map[string]Service{}, Jobs: map[string]Service{}}, read: map[string]Source{}}
	env, err := readEnv(disk, nil, filepath.Join(filepath.Dir(sources[0].File), ".env"), true)
	if err != nil {
		return nil, err
	}
	if env.lookup(projectVariable).Unset {
		env = environment{projectVariable: projectName(sources, env)}.under(env)
	}
	return l.project, l.load(sources, env, 0)
}

// projectVariable is set by Compose itself, unless the user has.
const projectVariable = "COMPOSE_PROJECT_NAME"

var notInName = regexp.MustCompile(`^[^a-z0-9]+|[^a-z0-9_-]`)

// projectName is the last name that the files give, or else their folder's.
func projectName(sources []Source, env environment) Variable {
	path, _ := filepath.Abs(sources[0].File)
	v := Variable{Name: projectVariable, File: filepath.Dir(sources[0].File), value: filepath.Base(filepath.Dir(path))}
	for _, source := range sources {
		for _, doc := range source.Docs {
			if name, _ := env.fill(document.String(doc, "name")); name != "" {
				v.File, v.Line, v.value = source.File, document.Get(doc, "name").Line, name
			}
		}
	}
	v.value = notInName.ReplaceAllString(strings.ToLower(v.value), "")
	return v
}

// maxChain bounds include and extends, which can form a circle.
const maxChain = 32

type loader struct {
	disk     document.Overlay
	project  *Project
	read     map[string]Source
	included []string
}

func (l *loader) load(sources []Source, env environment, depth int) error {
	for _, source := range sources {
		for _, doc := range source.Docs {
			for _, entry := range document.Items(doc, "include") {
				if err := l.include(source.File, entry, env, depth); err != nil {
					return err
				}
			}
			if err := l.mergeAll(l.project.Services, source, document.Get(doc, "services"), env); err != nil {
				return err
			}
			if err := l.mergeAll(l.project.Jobs, source, document.Get(doc, "jobs"), env); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) mergeAll(into map[string]Service, source Source, section *yaml.Node, env environment) error {
	for name, node := range document.Pairs(section) {
		if node.Tag == "!reset" {
			delete(into, name.Value)
			continue
		}
		if into[name.Value] == nil || node.Tag == "!override" {
			into[name.Value] = Service{}
		}
		if err := l.merge(into[name.Value], source, node, env, 0); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) include(from string, entry *yaml.Node, env environment, depth int) error {
	if depth > maxChain {
		return &document.Error{File: from, Line: entry.Line, Err: fmt.Errorf("include is nested more than %d deep", maxChain)}
	}
	var sources []Source
	for _, path := range oneOrMore(cmp.Or(document.Get(entry, "path"), entry)) {
		source, err := l.open(from, path, env)
		if err != nil {
			return err
		}
		if !slices.Contains(l.included, source.File) {
			sources = append(sources, source)
			l.included = append(l.included, source.File)
		}
	}
	if len(sources) == 0 {
		return nil
	}
	dir := filepath.Dir(sources[0].File)
	if own := document.String(entry, "project_directory"); own != "" {
		dir = beside(from, own)
	}
	files := oneOrMore(document.Get(entry, "env_file"))
	var err error
	if len(files) == 0 {
		env, err = readEnv(l.disk, env, filepath.Join(dir, ".env"), true)
	}
	for i := len(files) - 1; i >= 0 && err == nil; i-- {
		env, err = readEnv(l.disk, env, beside(from, files[i].Value), false)
	}
	if err != nil {
		return err
	}
	return l.load(sources, env, depth+1)
}

func oneOrMore(node *yaml.Node) []*yaml.Node {
	if document.String(node) != "" {
		return []*yaml.Node{node}
	}
	return document.Items(node)
}

func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// open reads the file that a scalar in from names.
func (l *loader) open(from string, name *yaml.Node, env environment) (Source, error) {
	text, _ := env.fill(name.Value)
	if strings.Contains(text, "://") || strings.HasPrefix(text, "git@") {
		return Source{}, &document.Error{File: from, Line: name.Line, Err: errors.New(
			"a remote file is named, and only local ones are read: pipe `docker compose config` to the target -")}
	}
	path := beside(from, text)
	if source, ok := l.read[path]; ok {
		return source, nil
	}
	data, err := l.disk.ReadFile(path)
	if err != nil {
		return Source{}, &document.Error{File: from, Line: name.Line, Err: err}
	}
	docs, err := document.Parse(path, data)
	l.read[path] = Source{path, docs}
	l.project.Uses = append(l.project.Uses, path)
	return l.read[path], err
}

// merge lays a service's node, and first what it extends, over into.
func (l *loader) merge(into Service, source Source, node *yaml.Node, env environment, depth int) error {
	if extends := document.Get(node, "extends"); !document.IsNull(extends) {
		from := source
		name, _ := env.fill(cmp.Or(document.String(extends, "service"), document.String(extends)))
		if file := document.Get(extends, "file"); document.String(file) != "" {
			var err error
			if from, err = l.open(source.File, file, env); err != nil {
				return err
			}
		}
		var base *yaml.Node
		for _, doc := range from.Docs {
			base = cmp.Or(document.Get(doc, "services", name), document.Get(doc, "jobs", name), base)
		}
		if base == nil || depth > maxChain {
			return &document.Error{File: source.File, Line: extends.Line, Err: fmt.Errorf("the service %q that it extends is absent, or extends itself", name)}
		}
		if err := l.merge(into, from, base, env, depth+1); err != nil {
			return err
		}
	}
	for key, field := range document.Pairs(node) {
		if field.Tag == "!reset" || field.Tag == "!override" {
			maps.DeleteFunc(into, func(name string, _ Value) bool { return name == key.Value || strings.HasPrefix(name, key.Value+".") })
		}
		if field.Tag != "!reset" {
			into.set(key.Value, field, source.File, env)
		}
	}
	return nil
}

func (s Service) set(key string, field *yaml.Node, file string, env environment) {
	put := func(name string, node *yaml.Node) {
		_, variables := env.fill(node.Value)
		s[name] = Value{Node: env.fillAll(node), File: file, Written: document.String(node), Variables: variables}
	}
	switch key {
	case "image", "build", "provider", "platform", "pull_policy", "entrypoint", "command", "working_dir", "env_file", "volumes_from", "user", "privileged":
		put(key, field)
	case "healthcheck":
		for name, value := range document.Pairs(field) {
			put("healthcheck."+name.Value, value)
		}
	case "cap_add", "cap_drop":
		for _, item := range document.Items(field) {
			put(key+"."+item.Value, item)
		}
	case "environment":
		for name, value := range document.Pairs(field) {
			put("environment."+name.Value, value)
		}
		for _, item := range document.Items(field) {
			value := *item
			name, text, _ := strings.Cut(item.Value, "=")
			value.Value = text
			put("environment."+name, &value)
		}
	case "pre_start": // a later file's are added to an earlier one's
		before := len(s.PreStart())
		for i, item := range document.Items(field) {
			hook, prefix := Service{}, hookKey(before+i)
			for name, value := range document.Pairs(item) {
				hook.set(name.Value, value, file, env)
			}
			s[prefix] = Value{Node: item, File: file}
			for name, value := range hook {
				s[prefix+"."+name] = value
			}
		}
	case "volumes", "configs", "secrets":
		for _, item := range document.Items(field) {
			text, _ := env.fill(item.Value)
			parts := strings.Split(text, ":")
			target := cmp.Or(document.String(item, "target"), parts[min(1, len(parts)-1)])
			put("volumes."+target, item)
		}
	}
}

// readEnv returns env with the variables of a file that it does not yet have.
func readEnv(disk document.Overlay, env environment, path string, optional bool) (environment, error) {
	info, err := os.Stat(path)
	absent := errors.Is(err, fs.ErrNotExist) || (err == nil && info.IsDir())
	if optional && absent {
		return env, nil
	}
	text, err := disk.ReadFile(path)
	if err != nil {
		return nil, err
	}
	values, err := dotenv.ParseWithLookup(bytes.NewReader(text), func(name string) (string, bool) {
		v := env.lookup(name)
		return v.value, !v.Unset
	})
	if err != nil {
		// The library's message would quote the line, which may hold a password.
		return nil, &document.Error{File: path, Err: errors.New("not a valid .env file: each line must be NAME=VALUE, and the variables that it requires must be set")}
	}
	lines := map[string]int{}
	for i, row := range strings.Split(string(text), "\n") {
		if end := strings.IndexAny(row, "=:"); end > 0 {
			lines[strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(row[:end]), "export "))] = i + 1
		}
	}
	merged := environment{}
	for name, value := range values {
		merged[name] = Variable{Name: name, File: path, Line: lines[name], value: value}
	}
	return merged.under(env), nil
}
