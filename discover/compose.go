package discover

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/discover/internal/compose"
	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// composeName matches Compose's usual names. Its group is what sets a variant
// apart from the base file, as in compose.prod.yaml.
var composeName = regexp.MustCompile(`(?i)^(?:docker-|podman-)?compose(?:[._-](.+))?\.ya?ml$`)

func isCompose(name string, docs []*yaml.Node) bool {
	if len(docs) == 0 || isObject(docs[0]) {
		return false
	}
	if compose.Is(docs[0]) {
		return true
	}
	hasComposeKey := document.Get(docs[0], "services") != nil || document.Get(docs[0], "include") != nil
	return hasComposeKey && composeName.MatchString(filepath.Base(name))
}

// composeFiles reads a folder's Compose files as Compose would be run on them:
// the base file with its override, and each variant laid over the base file.
// failed is given the fault of a file, and returns nil if the others are to be read.
func (f *finder) composeFiles(sources []compose.Source, failed func(file string, err error) error) error {
	type key struct{ dir, variant string }
	named := map[key]compose.Source{}
	keyOf := func(source compose.Source) (key, bool) {
		match := composeName.FindStringSubmatch(filepath.Base(source.File))
		if match == nil {
			return key{}, false
		}
		return key{filepath.Dir(source.File), match[1]}, true
	}
	for _, source := range sources {
		if k, ok := keyOf(source); ok && named[k].File == "" {
			named[k] = source
		}
	}
	projects, used := map[string]*compose.Project{}, map[string]bool{}
	for _, source := range sources {
		layers := []compose.Source{source}
		k, ok := keyOf(source)
		base, override := named[key{k.dir, ""}], named[key{k.dir, "override"}]
		switch {
		case !ok || base.File == "":
		case source.File == base.File && override.File != "":
			layers, used[override.File] = append(layers, override), true
		case k.variant != "":
			layers = []compose.Source{base, source}
		}
		project, err := compose.Load(f.disk(), layers...)
		if err != nil {
			if err := failed(source.File, err); err != nil {
				return err
			}
			continue
		}
		projects[source.File] = project
		for _, file := range project.Uses {
			used[file] = used[file] || !slices.ContainsFunc(layers, func(s compose.Source) bool { return s.File == file })
		}
	}
	seen := map[string]bool{}
	for _, source := range sources {
		included := used[source.File] && slices.ContainsFunc(sources, func(s compose.Source) bool { return !used[s.File] })
		if included || projects[source.File] == nil {
			continue
		}
		refs, err := f.services(projects[source.File])
		if err != nil {
			if err := failed(source.File, err); err != nil {
				return err
			}
		}
		for _, ref := range refs {
			if id := fmt.Sprint(ref.Origin, ref.Platform); !seen[id] {
				seen[id] = true
				f.add("", ref)
			}
		}
	}
	return nil
}

// composeContainer is a service, a job, or a container that runs before one.
type composeContainer struct {
	owner report.Origin
	// own are the fields that it sets itself, and fields all that apply to it.
	own, fields compose.Service
}

func composeContainers(project *compose.Project) []composeContainer {
	var all []composeContainer
	add := func(kind string, services map[string]compose.Service) {
		for _, name := range slices.Sorted(maps.Keys(services)) {
			owner, service := report.Origin{Kind: kind, Name: name}, services[name]
			all = append(all, composeContainer{owner, service, service})
			for i, hook := range service.PreStart() {
				owner.Container = fmt.Sprintf("pre_start[%d]", i)
				all = append(all, composeContainer{owner, hook, service.Inherited(hook)})
			}
		}
	}
	add("service", project.Services)
	add("job", project.Jobs)
	return all
}

func (f *finder) services(project *compose.Project) ([]Reference, error) {
	containers := composeContainers(project)
	// An image with no slash that the project builds is never pulled, by any service.
	local := map[string]bool{}
	for _, c := range containers {
		image := document.String(c.fields["image"].Node)
		if !document.IsNull(c.fields["build"].Node) && !strings.Contains(image, "/") {
			local[newReference(report.Origin{Written: image}).Image] = true
		}
	}
	var refs []Reference
	for _, c := range containers {
		service, owner := c.fields, c.owner
		image, hasImage := service["image"]
		switch {
		case hasImage:
			ref, err := f.service(service, owner)
			if err != nil {
				return nil, err
			}
			built := local[newReference(report.Origin{Written: document.String(image.Node)}).Image]
			badWithoutBuild := ref.Err != nil && document.IsNull(service["build"].Node)
			if !built || badWithoutBuild {
				refs = append(refs, ref)
			}
		case owner.Container == "" && service["build"].Node == nil && service["provider"].Node == nil && !slices.Contains(f.imageless, owner.Name):
			f.imageless = append(f.imageless, owner.Name)
		}
		refs = append(refs, f.serviceMentions(c.own, owner)...)
	}
	return refs, nil
}

func (f *finder) service(service compose.Service, origin report.Origin) (Reference, error) {
	image := service["image"]
	origin.Written, origin.Via = document.String(image.Node), report.Container
	origin.File, origin.Line = f.relative(image.File), image.Node.Line
	if document.String(service["pull_policy"].Node) == "never" && service["build"].Node == nil && !imageref.HasRegistry(origin.Written) {
		origin.Via = report.Guess // it may be built beforehand; one with a registry is pulled beforehand
	}
	ref := newReference(origin)
	for _, v := range image.Variables {
		if !v.Unset {
			ref.Origin.SetBy = append(ref.Origin.SetBy, report.Setting{File: cmp.Or(f.relative(v.File), "environment"), Line: v.Line, Key: v.Name})
		} else if ref.Err != nil {
			ref.Image, ref.Origin.Written, ref.Err = image.Written, image.Written, fmt.Errorf("the variable %s is not set", v.Name)
		}
	}
	var err error
	if ref.Platform, err = fixedPlatform(service["platform"]); err != nil {
		return ref, err
	}
	ref.User = document.String(service["user"].Node)
	ref.Container = &corev1.Container{
		Name: origin.Name, Image: origin.Written, WorkingDir: document.String(service["working_dir"].Node),
		Command: commandLine(service["entrypoint"].Node), Args: commandLine(service["command"].Node),
		LivenessProbe: healthcheck(service), SecurityContext: serviceSecurity(service),
	}
	for _, key := range slices.Sorted(maps.Keys(service)) {
		if name, ok := strings.CutPrefix(key, "environment."); ok {
			ref.Container.Env = append(ref.Container.Env, corev1.EnvVar{Name: name, Value: document.String(service[key].Node)})
		} else if target, ok := strings.CutPrefix(key, "volumes."); ok && strings.HasPrefix(target, "/") {
			ref.Container.VolumeMounts = append(ref.Container.VolumeMounts, corev1.VolumeMount{Name: target, MountPath: target})
		}
	}
	if service["env_file"].Node != nil {
		ref.Container.EnvFrom = []corev1.EnvFromSource{{}}
	}
	if service["volumes_from"].Node != nil {
		// It has no path, since only the other container knows where they go.
		ref.Container.VolumeMounts = append(ref.Container.VolumeMounts, corev1.VolumeMount{Name: "volumes_from"})
	}
	return ref, nil
}

// healthcheck returns a service's healthcheck as a probe, or nil.
func healthcheck(service compose.Service) *corev1.Probe {
	test := service["healthcheck.test"].Node
	words := []string{"CMD-SHELL", document.String(test)}
	if words[1] == "" {
		words = commandLine(test)
	}
	switch {
	case len(words) < 2, document.String(service["healthcheck.disable"].Node) == "true":
		return nil
	case words[0] == "CMD-SHELL":
		words = slices.Concat([]string{"CMD", "/bin/sh", "-c"}, words[1:])
	case words[0] != "CMD":
		return nil
	}
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: words[1:]}}}
}

// serviceSecurity returns what a service is allowed to do.
func serviceSecurity(service compose.Service) *corev1.SecurityContext {
	privileged := document.String(service["privileged"].Node) == "true"
	s := &corev1.SecurityContext{Privileged: &privileged, Capabilities: &corev1.Capabilities{}}
	for _, key := range slices.Sorted(maps.Keys(service)) {
		capability := corev1.Capability(document.String(service[key].Node))
		if strings.HasPrefix(key, "cap_add.") {
			s.Capabilities.Add = append(s.Capabilities.Add, capability)
		} else if strings.HasPrefix(key, "cap_drop.") {
			s.Capabilities.Drop = append(s.Capabilities.Drop, capability)
		}
	}
	return s
}

// fixedPlatform returns the one platform that a service's field names, if it does.
func fixedPlatform(field compose.Value) (report.Platform, error) {
	text := document.String(field.Node)
	switch {
	case text == "", text == "linux", strings.Contains(text, "${"):
		return "", nil
	case text == "windows":
		text += "/amd64"
	}
	fixed, err := report.ParsePlatform(text)
	if err != nil {
		return "", &document.Error{File: field.File, Line: field.Node.Line, Err: err}
	}
	return fixed, nil
}

// commandLine is nil only if the field is unset: an empty one overrides the image's.
func commandLine(node *yaml.Node) []string {
	if document.IsNull(node) {
		return nil
	}
	words, _ := shellwords.Parse(document.String(node))
	words = append([]string{}, words...)
	for _, item := range document.Items(node) {
		words = append(words, item.Value)
	}
	return words
}

// serviceMentions returns the images in a service's variables, command line and volumes.
func (f *finder) serviceMentions(service compose.Service, owner report.Origin) []Reference {
	fields := map[string]*yaml.Node{} // a map for each file
	known := imagescan.Known{Images: map[*yaml.Node]string{}}
	for _, key := range slices.Sorted(maps.Keys(service)) {
		value := service[key]
		name, isVariable := strings.CutPrefix(key, "environment.")
		if source := document.Get(value.Node, "source"); source != nil && document.String(value.Node, "type") == "image" {
			value.Node, known.Images[source] = source, "volumes"
		} else if !isVariable && key != "command" && key != "entrypoint" {
			continue
		}
		if fields[value.File] == nil {
			fields[value.File] = &yaml.Node{Kind: yaml.MappingNode}
		}
		fields[value.File].Content = append(fields[value.File].Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, value.Node)
	}
	var refs []Reference
	for _, file := range slices.Sorted(maps.Keys(fields)) {
		owner.File = f.relative(file)
		for _, ref := range references(imagescan.Scan(fields[file], known), known, owner) {
			ref.Kubernetes, ref.Workload, ref.Container = false, nil, nil
			refs = append(refs, ref)
		}
	}
	return refs
}
