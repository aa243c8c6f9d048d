package startup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/report"
)

// defaultPath is what runtimes set when nothing else does.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Process is what a runtime is asked to start.
type Process struct {
	Argv []string
	// Cmd is the end of Argv that is given to the entrypoint.
	Cmd    []string
	Env    map[string]string
	Dir    string
	Mounts []string
	// OpenEnv says that there may be more variables, set from elsewhere.
	OpenEnv bool
	Probes  []Probe
	user    user
	// HostProcess says that a Windows container sees the node's files.
	HostProcess bool
	// Incomplete says that some of the image's layers were not read.
	Incomplete bool
}

// Image is how an image's config says to start it.
type Image struct {
	Entrypoint, Cmd, Env []string
	WorkingDir, User     string
	// Windows says that it spells paths and the names of variables as Windows does.
	Windows bool
}

// Container is what overrides an image's config. The zero value overrides nothing.
type Container struct {
	Spec *corev1.Container
	// Pod may be nil.
	Pod *corev1.PodSpec
	// Compose selects its rules over Kubernetes': $(VAR) is plain text, and an
	// empty list overrides the image's.
	Compose bool
}

// NewProcess applies a container's settings to an image's.
func NewProcess(image Image, c Container) Process {
	spec := cmp.Or(c.Spec, &corev1.Container{})
	p := Process{
		Env:     map[string]string{"PATH": defaultPath},
		Dir:     cmp.Or(spec.WorkingDir, image.WorkingDir, "/"),
		OpenEnv: len(spec.EnvFrom) > 0,
	}
	if image.Windows {
		p.Dir = windowsPath(p.Dir)
	}
	p.Dir = path.Join("/", p.Dir)
	setEnv := func(name, value string) {
		if image.Windows {
			name = strings.ToUpper(name)
		}
		p.Env[name] = value
	}
	for _, pair := range image.Env {
		name, value, _ := strings.Cut(pair, "=")
		setEnv(name, value)
	}
	// $(VAR) sees only the container's own variables, and only the earlier ones.
	own := map[string]string{}
	expand := func(text string) string {
		if c.Compose {
			return text
		}
		return expandReferences(text, own, p.OpenEnv)
	}
	for _, v := range spec.Env {
		own[v.Name] = expand(v.Value)
		fromHost := c.Compose && v.Value == ""
		if v.ValueFrom != nil || fromHost {
			own[v.Name] = cmdline.Unknown
		}
		setEnv(v.Name, own[v.Name])
	}
	given := func(list []string) bool {
		if c.Compose { // where an empty list clears the image's
			return list != nil
		}
		return len(list) > 0
	}
	entrypoint, args := image.Entrypoint, image.Cmd
	if given(spec.Command) {
		entrypoint, args = mapped(spec.Command, expand), nil
	}
	if given(spec.Args) {
		args = mapped(spec.Args, expand)
	}
	if slices.Equal(entrypoint, []string{""}) { // the way to clear an entrypoint
		entrypoint = nil
	}
	p.Argv = slices.Concat(entrypoint, args)
	if len(entrypoint) > 0 {
		p.Cmd = args
	}
	for _, m := range spec.VolumeMounts {
		if m.MountPath != "" {
			p.Mounts = append(p.Mounts, m.MountPath)
		}
	}
	for _, d := range spec.VolumeDevices {
		p.Mounts = append(p.Mounts, d.DevicePath)
	}
	s := c.security()
	p.HostProcess = s.WindowsOptions != nil && isTrue(s.WindowsOptions.HostProcess)
	p.user, p.Probes = newUser(image, c), probes(c, expand)
	return p
}

// Probe is a command that the runtime starts beside the container's own.
type Probe struct {
	// Name is what users call it, such as "liveness probe".
	Name string
	Argv []string
	// Optional says that the container runs as well without it.
	Optional bool
}

func probes(c Container, expand func(string) string) (list []Probe) {
	if c.Spec == nil {
		return nil
	}
	probe := func(name string, p *corev1.Probe) {
		if p != nil && p.Exec != nil && len(p.Exec.Command) > 0 {
			list = append(list, Probe{Name: name, Argv: mapped(p.Exec.Command, expand)})
		}
	}
	// The kubelet does not expand $(VAR) in a hook.
	hook := func(name string, h *corev1.LifecycleHandler, optional bool) {
		if h != nil && h.Exec != nil && len(h.Exec.Command) > 0 {
			list = append(list, Probe{Name: name, Argv: h.Exec.Command, Optional: optional})
		}
	}
	if c.Compose {
		probe("healthcheck", c.Spec.LivenessProbe)
		return list
	}
	lifecycle := cmp.Or(c.Spec.Lifecycle, &corev1.Lifecycle{})
	hook("postStart hook", lifecycle.PostStart, false)
	probe("startup probe", c.Spec.StartupProbe)
	probe("liveness probe", c.Spec.LivenessProbe)
	probe("readiness probe", c.Spec.ReadinessProbe)
	hook("preStop hook", lifecycle.PreStop, true)
	return list
}

func mapped(list []string, f func(string) string) []string {
	out := make([]string, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}

// expandReferences replaces $(VAR) and $$ as the kubelet does. A variable that
// is not defined stays as it is written, unless it may come from elsewhere.
func expandReferences(text string, variables map[string]string, open bool) string {
	const longest = 128 << 10 // Linux's limit on one argument
	var out strings.Builder
	for out.Len() <= longest {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		name, rest, closed := strings.Cut(after, ")")
		name, opened := strings.CutPrefix(name, "(")
		if !opened || !closed {
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
			continue
		}
		value, defined := variables[name]
		switch {
		case defined:
		case open && !strings.Contains(name, " "):
			value = cmdline.Unknown
		default:
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = rest
	}
	return cmdline.Unknown
}

// security returns the container's security context over the pod's.
func (c Container) security() corev1.SecurityContext {
	var s corev1.SecurityContext
	if c.Spec != nil && c.Spec.SecurityContext != nil {
		s = *c.Spec.SecurityContext
	}
	if c.Pod != nil && c.Pod.SecurityContext != nil {
		pod := c.Pod.SecurityContext
		s.RunAsUser, s.RunAsNonRoot = cmp.Or(s.RunAsUser, pod.RunAsUser), cmp.Or(s.RunAsNonRoot, pod.RunAsNonRoot)
		s.RunAsGroup = cmp.Or(s.RunAsGroup, pod.RunAsGroup)
		s.WindowsOptions = cmp.Or(s.WindowsOptions, pod.WindowsOptions)
	}
	return s
}

func isTrue(b *bool) bool { return b != nil && *b }

// userID returns the container's user, unless the image gives it by name.
func userID(image Image, s corev1.SecurityContext) (int64, bool) {
	if s.RunAsUser != nil {
		return *s.RunAsUser, true
	}
	user, _, _ := strings.Cut(image.User, ":")
	id, err := strconv.ParseInt(cmp.Or(user, "0"), 10, 64)
	return id, err == nil
}

// CheckUser returns the fault of a container that must not run as root, and
// whose image does not prove to the kubelet that it would not. The fault is
// doubtful, since OpenShift and other admission plug-ins assign a user.
func CheckUser(image Image, c Container) *Fault {
	s := c.security()
	id, numeric := userID(image, s)
	if !isTrue(s.RunAsNonRoot) || s.RunAsUser != nil || id != 0 {
		return nil
	}
	fault := &Fault{
		Check:    report.CannotStart,
		Doubtful: true,
		Message:  "the container sets runAsNonRoot, and the image runs as root",
		Remedy: "Give the image a numeric USER, such as 65532, or set runAsUser in the securityContext. " +
			"As it is, it starts only on a cluster that assigns users, as OpenShift does.",
	}
	if !numeric {
		fault.Message = fmt.Sprintf("the container sets runAsNonRoot, and the image gives its user by name (%s), which the kubelet refuses", quote(image.User))
	}
	return fault
}
