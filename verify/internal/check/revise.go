package check

import (
	"regexp"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// revise settles what only the image itself can tell about its uses.
func (s *subject) revise() {
	if !s.readable() {
		return
	}
	wasm := slices.DeleteFunc(s.image.Platforms(), func(p report.Platform) bool { return !isWasm(p) })
	s.required = nil
	for _, u := range s.uses {
		if u.Split && u.Origin.Via == report.Guess {
			u.Origin.Via = report.Indirect
		}
		// A Wasm runtime takes the module wherever the image has nothing native.
		if len(wasm) > 0 && len(u.held) > 0 && u.mayRunWasm() {
			u.held = append(slices.DeleteFunc(slices.Clone(u.held), func(p report.Platform) bool { return s.image.Select(p) == nil }), wasm[0])
		}
		// A bundle is needed where its own labels offer it.
		if csv := s.ownCSV(); csv != nil && u.basis == report.ByDefault {
			u.promised, u.basis = s.run.promise(*csv)
			u.held = u.promised
		}
		s.required = append(s.required, u.held...)
	}
	s.required = platform.Set(s.required)
}

// ownCSV returns a reference in the CSV of a bundle that was opened, or nil.
func (s *subject) ownCSV() *discover.Reference {
	if !s.bundle || s.contents == nil {
		return nil
	}
	i := slices.IndexFunc(s.contents.References, func(ref discover.Reference) bool { return ref.Operator != nil })
	if i < 0 {
		return nil
	}
	return &s.contents.References[i]
}

func isWasm(p report.Platform) bool { return platform.Arch(p) == "wasm" }

// nativeRuntime matches the usual names of the runtime classes that run no Wasm.
var nativeRuntime = regexp.MustCompile(`^(runc$|runsc|gvisor|kata|nvidia)`)

// mayRunWasm reports whether the use's pod has a runtime class that may be a Wasm runtime.
func (u *use) mayRunWasm() bool {
	if u.Workload == nil {
		return false
	}
	class := u.Workload.RuntimeClass
	if named := u.Workload.Pod.RuntimeClassName; named != nil {
		class = *named
	}
	return class != "" && !nativeRuntime.MatchString(class)
}

// bundleIndex reports whether the image is an OLM bundle in an index. OLM
// unpacks a bundle in a pod, whose node pulls a lone manifest of any platform,
// but from an index only its own.
func (s *subject) bundleIndex() bool {
	listed := slices.ContainsFunc(s.uses, func(u *use) bool { return u.Data && u.Kubernetes })
	isBundle := s.bundle || listed
	return isBundle && s.readable() && s.image.Index
}
