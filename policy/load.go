package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// version is the newest version of the file's format that Load reads.
const version = 1

// Load reads a policy file. Whatever it does not understand is an error, which
// starts with FILE:LINE, because a rule that is dropped could let a fault pass.
func Load(path string) (*Policy, error) {
	data, err := document.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	docs, err := document.Parse(path, data)
	if err != nil {
		return nil, explainSyntax(err, data)
	}
	p, d := &Policy{File: path}, &decoder{file: path}
	if len(docs) > 1 {
		d.fail(value{Node: docs[1]}, "a policy is one YAML document, and a second starts here")
	}
	if len(docs) > 0 {
		// First, since a newer version explains any key that is unknown.
		if node := document.Get(docs[0], "version"); node != nil {
			d.version(value{node, "version"})
		}
		d.object(value{docs[0], "the policy"}, d.policyFields(p))
	}
	if d.err != nil {
		return nil, d.err
	}
	return p, nil
}

var bareGlob = regexp.MustCompile(`(?m)^[^#\n]*(?:\bmatch: +|\bexclude: +\[ *|- +)(\*[^\w\s]\S*|\*$)`)

// explainSyntax adds the likely cause to YAML's complaint about match: **/app.
func explainSyntax(err error, data []byte) error {
	if found := bareGlob.FindSubmatch(data); found != nil {
		return fmt.Errorf("%w (a glob that starts with * needs quotes: %q)", err, strings.TrimRight(string(found[1]), ",}]"))
	}
	return err
}

func (d *decoder) policyFields(p *Policy) fields {
	return fields{
		"version":     d.version,
		"platforms":   func(v value) { p.Platforms = d.platforms(v) },
		"visibility":  func(v value) { p.Visibility = d.visibility(v) },
		"registries":  func(v value) { p.Registries = filled(d, v, d.registry) },
		"deep":        func(v value) { p.Deep = d.boolean(v) },
		"checks":      func(v value) { p.Checks = d.severities(v) },
		"extraImages": func(v value) { p.ExtraImages = list(d, v, d.extraImage) },
		"imagePaths":  func(v value) { p.ImagePaths = list(d, v, d.imagePath) },
		"charts":      func(v value) { d.object(v, fields{"profiles": func(v value) { p.Profiles = d.profiles(v) }}) },
		"exclude":     func(v value) { p.Exclude = list(d, v, d.exclusion) },
		"images":      func(v value) { p.Rules = list(d, v, d.rule) },
	}
}

func (d *decoder) version(v value) {
	n, err := strconv.Atoi(d.text(v))
	switch {
	case err != nil || n < 1:
		d.fail(v, "unknown version %q: write version: %d", v.Value, version)
	case n > version:
		d.fail(v, "the policy has version %d, and this archcheck reads version %d: upgrade archcheck", n, version)
	}
}

func (d *decoder) platforms(v value) []report.Platform {
	return platform.Set(filled(d, v, func(v value) report.Platform {
		p, err := report.ParsePlatform(d.text(v))
		if err != nil {
			d.fail(v, "%w", err)
		}
		return p
	}))
}

func (d *decoder) visibility(v value) report.Visibility {
	return oneOf(d, v, "visibility", report.Public, report.Private, report.Any)
}

func (d *decoder) registry(v value) string {
	prefix := strings.TrimSuffix(d.text(v), "/")
	if _, rest, ok := strings.Cut(prefix, "://"); ok {
		d.fail(v, "a registry is written without a scheme: %s", rest)
	}
	if strings.ContainsAny(prefix, "*?{") {
		d.fail(v, "%q is a glob, but registries are name prefixes: ghcr.io/acme allows all below it", prefix)
	}
	_, asPrefix := imageref.Parse(prefix + "/image")
	if _, asName := imageref.Parse(prefix); asPrefix != nil && asName != nil {
		d.fail(v, "%q is not the start of an image's name, such as ghcr.io or ghcr.io/acme", prefix)
	}
	return prefix
}

func (d *decoder) check(v value) report.Check {
	var names []report.Check
	for _, info := range report.Checks() {
		names = append(names, info.Check)
	}
	return oneOf(d, v, "check", names...)
}

const keepUnchecked = "%s cannot be %s: what was not checked must not pass"

func (d *decoder) severities(v value) map[report.Check]report.Severity {
	checks := map[report.Check]report.Severity{}
	d.entries(v, func(key, item value) {
		check, severity := d.check(key), Off
		// Tools that follow YAML 1.1 rewrite an unquoted off as false.
		if item.Tag != "!!bool" || d.boolean(item) {
			severity = oneOf(d, item, "severity", report.Error, report.Warning, Off)
		}
		if _, repeated := checks[check]; repeated {
			d.fail(key, "duplicate key %q", check)
		}
		switch {
		case check == report.Unresolved && severity == Off:
			d.fail(key, keepUnchecked, check, "switched off, only made a warning")
		case check != report.Unresolved && check.Unchecked() && severity != report.Error:
			d.fail(key, keepUnchecked, check, "switched off or made a warning")
		}
		checks[check] = severity
	})
	return checks
}

func (d *decoder) extraImage(v value) ExtraImage {
	image := d.text(v)
	if _, err := imageref.Parse(image); err != nil {
		d.fail(v, "%q in extraImages is not an image reference: %w", image, err)
	}
	return ExtraImage{Image: image, Line: v.Line}
}

var (
	// pathDecoration is what JSONPath and jq add to a plain list of keys.
	pathDecoration = regexp.MustCompile(`^\$?\.|\[\*?\]`)
	dottedKeys     = regexp.MustCompile(`^[^.\[\]{}\s]+(\.[^.\[\]{}\s]+)*$`)
)

func (d *decoder) imagePath(v value) (p ImagePath) {
	d.object(v, fields{
		"kind": func(v value) { p.Kind = d.text(v) },
		"path": func(v value) {
			p.Path = pathDecoration.ReplaceAllString(d.text(v), "")
			if !dottedKeys.MatchString(p.Path) {
				d.fail(v, "path %q must be keys joined by dots, such as spec.engine.ref; every item of a list on the way is read", v.Value)
			}
		},
	}, "kind", "path")
	return p
}

func (d *decoder) profiles(v value) []Profile {
	lines := map[string]int{}
	return list(d, v, func(v value) Profile {
		p := Profile{Line: v.Line}
		d.object(v, fields{
			"name":   func(v value) { p.Name = d.text(v) },
			"match":  func(v value) { p.Match = d.pathGlob(v) },
			"values": func(v value) { p.Values = list(d, v, d.path) },
			"set":    func(v value) { p.Set = list(d, v, d.assignment) },
		}, "name")
		if first, repeated := lines[p.Name]; repeated {
			d.fail(v, "duplicate profile %q: there is one at line %d", p.Name, first)
		}
		lines[p.Name] = v.Line
		return p
	})
}

func (d *decoder) exclusion(v value) Exclusion { return Exclusion{Glob: d.pathGlob(v), Line: v.Line} }

func (d *decoder) pathGlob(v value) string {
	pattern := d.text(v)
	if err := glob.CheckPath(pattern); err != nil {
		d.fail(v, "%w", err)
	}
	return pattern
}

func (d *decoder) assignment(v value) string {
	text := d.text(v)
	if strings.Index(text, "=") < 1 {
		d.fail(v, "%q in set must be KEY=VALUE, as for Helm's --set", text)
	}
	return text
}

func (d *decoder) rule(v value) Rule {
	r := Rule{Line: v.Line}
	d.object(v, d.ruleFields(&r), "match")
	switch {
	case len(r.Ignore) > 0 && r.Reason == "":
		d.fail(v, "the rule for %q has ignore but no reason: say why the exception is safe", r.Match)
	case len(r.Ignore) == 0 && !r.Until.IsZero():
		d.fail(v, "the rule for %q has until but no ignore: only an exception can lapse", r.Match)
	case r.Object != "" && !waivesObject(r):
		d.fail(v, "the rule for %q has an object, so it can only ignore %s or %s", r.Match, report.Unschedulable, report.OLMLabels)
	case len(v.Content) == 2:
		d.fail(v, "the rule for %q does nothing: add platforms, visibility, signature or ignore", r.Match)
	}
	return r
}

// waivesObject reports whether all that a rule does is to waive checks of a whole object.
func waivesObject(r Rule) bool {
	isOfImage := func(c report.Check) bool { return c != report.Unschedulable && c != report.OLMLabels }
	return len(r.Ignore) > 0 && !slices.ContainsFunc(r.Ignore, isOfImage) && r.Platforms == nil && r.Visibility == "" && r.Signature == nil
}

func (d *decoder) ruleFields(r *Rule) fields {
	return fields{
		"match": func(v value) {
			r.Match = d.text(v)
			if err := glob.Check(r.Match); err != nil {
				d.fail(v, "%w", err)
			}
		},
		"platforms":  func(v value) { r.Platforms = d.platforms(v) },
		"visibility": func(v value) { r.Visibility = d.visibility(v) },
		"signature":  func(v value) { r.Signature = d.signature(v) },
		"ignore":     func(v value) { r.Ignore = list(d, v, d.ignorable) },
		"object":     func(v value) { r.Object = d.text(v) },
		"reason":     func(v value) { r.Reason = strings.Join(strings.Fields(d.text(v)), " ") },
		"until":      func(v value) { r.Until = d.date(v) },
	}
}

func (d *decoder) ignorable(v value) report.Check {
	check := d.check(v)
	if check.Unchecked() {
		d.fail(v, keepUnchecked, check, "ignored")
	}
	return check
}

func (d *decoder) date(v value) time.Time {
	// Tools that rewrite YAML turn a date into its midnight.
	day, err := time.Parse("2006-1-2", strings.TrimSuffix(d.text(v), "T00:00:00Z"))
	if err != nil || day.IsZero() {
		d.fail(v, "%s must be a date written YYYY-MM-DD, not %q", v.key, v.Value)
	}
	return day
}

func (d *decoder) signature(v value) *Signature {
	s := &Signature{}
	d.object(v, d.signatureFields(s))
	keyless := s.Identity != "" || s.Issuer != ""
	hasIdentityAndIssuer := s.Identity != "" && s.Issuer != ""
	switch {
	case s.Key != "" && keyless:
		d.fail(v, "a signature has either a key or an identity and an issuer, not both")
	case s.Key == "" && !hasIdentityAndIssuer:
		d.fail(v, "a signature needs a key, or both an identity and an issuer")
	}
	return s
}

func (d *decoder) signatureFields(s *Signature) fields {
	return fields{
		"key":         func(v value) { s.Key = d.path(v) },
		"identity":    func(v value) { s.Identity = d.text(v) },
		"issuer":      func(v value) { s.Issuer = d.text(v) },
		"trustedRoot": func(v value) { s.TrustedRoot = d.path(v) },
		"tlog":        func(v value) { s.SkipTlog = !d.boolean(v) },
	}
}
