package check

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// usesWhere returns the uses for which keep is true.
func (s *subject) usesWhere(keep func(*use) bool) []*use {
	return slices.DeleteFunc(slices.Clone(s.uses), func(u *use) bool { return !keep(u) })
}

// usesOn returns the uses that an entry for platform p would serve.
func (s *subject) usesOn(p report.Platform) []*use {
	return s.usesWhere(func(u *use) bool {
		return p == "" || slices.ContainsFunc(u.held, func(held report.Platform) bool { return platform.Serves(p, held) })
	})
}

// wants reports whether an entry for platform p needs to be read.
func (s *subject) wants(p report.Platform) bool {
	if isWasm(p) && slices.ContainsFunc(s.uses, (*use).mayRunWasm) {
		return true
	}
	return slices.ContainsFunc(s.required, func(want report.Platform) bool { return platform.Serves(p, want) })
}

// readable reports whether the registry gave the image's manifest.
func (s *subject) readable() bool { return s.image != nil && s.image.Err == nil }

func (s *subject) absent() bool { return s.image != nil && errors.Is(s.image.Err, fs.ErrNotExist) }

// refused reports whether the registry refused everyone who asked.
func (s *subject) refused() bool { return s.image != nil && errors.Is(s.image.Err, fs.ErrPermission) }

// mustBe reports whether the image is held to visibility v in this run. With
// v's check switched off it is not, so that a refusal leaves it unreachable.
func (s *subject) mustBe(v report.Visibility) bool {
	check := report.NotPublic
	if v == report.Private {
		check = report.NotPrivate
	}
	return s.visibility == v && s.image.Rewritten == "" && !s.onDisk() && s.run.Policy.Checks[check] != policy.Off
}

func gone(e *inspect.Entry) bool { return errors.Is(e.Err, fs.ErrNotExist) }

// data reports whether the image never runs, and so needs no platform. Another
// kind of artifact is excused only if no container is to run it, and an
// attestation or a build cache never: it is named in mistake for its image.
func (s *subject) data() bool {
	namedAsData := slices.ContainsFunc(s.uses, func(u *use) bool { return u.Data })
	usedOnlyAsData := namedAsData && !s.inContainer()
	if s.bundle || usedOnlyAsData {
		return true
	}
	return s.readable() && len(s.image.Entries) > 0 && !s.inContainer() && !s.holdsBuildCache() &&
		!slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool { return !e.Data || e.Attestation })
}

func (s *subject) inContainer() bool {
	return slices.ContainsFunc(s.uses, func(u *use) bool { return u.Container != nil })
}

// entries returns the entries that nodes of the required platforms would pull,
// and those whose platform is unknown.
func (s *subject) entries() []*inspect.Entry {
	if !s.readable() {
		return nil
	}
	var chosen []report.Platform
	for _, p := range s.required {
		if e := s.image.Select(p); e != nil {
			// Few runtimes detect the CPU's level, so the baseline entry counts too.
			os, arch, _ := platform.Split(p)
			chosen = append(chosen, e.Target())
			if arch != "arm" {
				chosen = append(chosen, platform.New(os, arch, ""))
			}
		}
	}
	var entries []*inspect.Entry
	for i := range s.image.Entries {
		e := &s.image.Entries[i]
		if e.Data {
			continue
		}
		if e.Target() == "" || slices.Contains(chosen, e.Target()) {
			entries = append(entries, e)
		}
	}
	return entries
}

// lacking returns the required platforms that no entry serves, leaving out those
// that another finding accounts for.
func (s *subject) lacking() []report.Platform {
	needsNoPlatform := s.data() && !s.bundleIndex()
	if !s.readable() || needsNoPlatform {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.required), func(p report.Platform) bool {
		return s.image.Select(p) != nil || slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool { return s.accountsFor(e, p) })
	})
}

// accountsFor reports whether e may be the image for p, and is reported already.
func (s *subject) accountsFor(e inspect.Entry, p report.Platform) bool {
	switch target := e.Target(); {
	case e.Data:
		return false
	case target == "" && e.Err != nil:
		return !gone(&e) || s.enforces(report.ManifestMissing)
	case target == "":
		return s.enforces(report.PlatformInvalid)
	default:
		return platform.Impossible(target) && platform.OS(target) == platform.OS(p) && platform.Arch(target) == platform.Arch(p) &&
			s.enforces(report.PlatformInvalid)
	}
}

// injected reports whether the name is Istio's marker for a container that its
// webhook fills in.
func (s *subject) injected() bool {
	return !slices.ContainsFunc(s.uses, func(u *use) bool { return u.Origin.Written != "auto" || !u.Kubernetes })
}

// excused reports whether the image lacks an architecture, and the policy waives that.
func (s *subject) excused(target report.Platform) bool {
	_, waived := s.rules.Waived[report.PlatformMissing]
	return waived && s.readable() && !anyAlike(s.image.Platforms(), target)
}

// binds reports whether a fault in the use can fail a release on any of platforms.
// An indirect image that is built only for another OS cannot: an operator may name
// a Windows operand that it starts only on Windows nodes.
func (s *subject) binds(u *use, platforms ...report.Platform) bool {
	if u.weak() || u.Origin.Via != report.Indirect || !s.readable() || s.data() {
		return !u.weak()
	}
	return len(s.image.Platforms()) == 0 || slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool {
		if e.Data {
			return false
		}
		sameOS := func(p report.Platform) bool { return platform.OS(p) == platform.OS(e.Target()) }
		return e.Target() == "" || slices.ContainsFunc(platforms, sameOS)
	})
}

// enforces reports whether a finding of check would fail the run. Only then may
// another check keep quiet about the same cause.
func (s *subject) enforces(check report.Check) bool {
	severity, _, _ := s.run.severity(check, s.name, "")
	return report.Finding{Check: check, Severity: severity}.Fails(s.run.FailOn)
}

// asked returns the reference that the registry was asked for, which is the one
// that a repair must name.
func (s *subject) asked() imageref.Ref {
	if s.image.Rewritten == "" {
		return s.ref
	}
	ref, _ := imageref.ParseAny(s.image.Rewritten)
	return cmp.Or(ref, s.ref)
}

// compression names the ways in which the layers that would be pulled are compressed.
func (s *subject) compression() []string {
	var ways []string
	for _, e := range s.entries() {
		for _, l := range e.Layers {
			switch {
			case strings.HasSuffix(l.MediaType, "zstd"):
				ways = append(ways, "zstd")
			case strings.HasSuffix(l.MediaType, "gzip"):
				ways = append(ways, "gzip")
			case strings.HasSuffix(l.MediaType, ".tar"):
				ways = append(ways, "none")
			}
		}
	}
	slices.Sort(ways)
	return slices.Compact(ways)
}

// rivals returns the different images of im that claim e's platform and
// os.version. Podman's zstd copy of an image is no rival to it.
func rivals(im *inspect.Image, e inspect.Entry) (list []inspect.Entry) {
	for _, other := range im.Entries {
		competes := other.Platform == e.Platform && other.OSVersion == e.OSVersion && other.Annotations[zstdAnnotation] == e.Annotations[zstdAnnotation]
		if competes && !other.Data && !slices.ContainsFunc(list, func(known inspect.Entry) bool { return known.Digest == other.Digest }) {
			list = append(list, other)
		}
	}
	return list
}

// understated reports whether e's config, without contradicting the index, names
// a lower variant or an os.version that the index leaves out.
func understated(e inspect.Entry) bool {
	if e.Config == nil || e.Data || e.Platform == "" || e.Mislabelled() {
		return false
	}
	lower := e.Config.Variant != "" && platform.Valid(e.Config.Platform) && e.Config.Platform != e.Platform && platform.Valid(e.Platform)
	return lower || lacksOSVersion(e)
}

// lacksOSVersion holds only for Windows, since no other runtime matches on it.
func lacksOSVersion(e inspect.Entry) bool {
	return platform.OS(e.Platform) == "windows" && e.OSVersion == "" && e.Config.OSVersion != ""
}
