package helm

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
)

// toggle is a boolean value, and the state to put it in.
type toggle struct {
	at keyPath
	to bool
	// governs is the part of the values that has no effect while it is off.
	governs keyPath
	// component says that there is a sign of images behind it.
	component bool
	// rivals are switches that are on, and that templates test together with this one.
	rivals []*toggle
	// list is the outermost list on the path, which can only be replaced whole.
	list any
}

func (t *toggle) String() string { return t.at.String() }

var (
	onKey  = regexp.MustCompile(`^(?i:enabled?|create|install|deploy)$|^(enable|install|deploy)[A-Z_]|[a-z](Enabled?|_enabled?)$`)
	offKey = regexp.MustCompile(`^(?i:disabled?)$|^disable[A-Z_]|[a-z]Disabled$`)
	// podText is a sign that a branch of a template renders an image.
	podText = regexp.MustCompile(`(?i)image(["':=. ]|$)|_image|containers?["':]|\bpod(spec|template)?"`)
)

// switches returns what the release leaves off, in a stable order: values with
// names such as "enabled", disabled dependencies, and any false value that a
// template tests around an image.
func (r *Release) switches() []*toggle {
	found := map[string]*toggle{}
	add := func(at keyPath, to bool) *toggle {
		if found[at.String()] == nil {
			found[at.String()] = r.toggle(at, to)
		}
		return found[at.String()]
	}
	mapValues(r.values, func(at keyPath, value any) any {
		key := at.last()
		copied := slices.IndexFunc(at, func(s step) bool { return s.key == "global" }) > 0
		switch {
		case copied:
		case value == false && onKey.MatchString(key):
			add(at, true)
		case value == true && offKey.MatchString(key):
			add(at, false)
		}
		return nil
	})
	for _, c := range r.tree.charts() {
		for _, d := range r.tree.source(c).own.Metadata.Dependencies {
			at := dependencySwitch(c, d)
			if !isEnabled(c, d) && at != nil {
				t := add(at, true)
				t.governs, t.component = scope(c).child(valuesKey(d)), true
			}
		}
		for _, file := range c.Templates {
			r.testedSwitches(string(file.Data), scope(c), found, add)
		}
	}
	var all []*toggle
	for _, key := range slices.Sorted(maps.Keys(found)) {
		all = append(all, found[key])
	}
	return all
}

func (r *Release) toggle(at keyPath, to bool) *toggle {
	t := &toggle{at: at, to: to, governs: at}
	key := strings.ToLower(at.last())
	if slices.Contains([]string{"enabled", "enable", "create", "install", "deploy", "disabled", "disable"}, key) {
		t.governs = at[:len(at)-1]
		namedImages(t.governs.in(r.values), t.governs, func(keyPath, string) { t.component = true })
	}
	if i := slices.IndexFunc(at, func(s step) bool { return s.index >= 0 }); i >= 0 {
		t.list = at[:i].in(r.values)
	}
	return t
}

// dependencySwitch returns the value that enables a dependency. A condition overrules tags.
func dependencySwitch(c *helm.Chart, d *helm.Dependency) keyPath {
	if first, _, _ := strings.Cut(d.Condition, ","); strings.TrimSpace(first) != "" {
		return dotted(scope(c), first)
	}
	if len(d.Tags) > 0 {
		return keyPath{}.child("tags").child(d.Tags[0])
	}
	return nil
}

// testedSwitches learns from a template's conditions which switches guard images, and which are rivals.
func (r *Release) testedSwitches(template string, base keyPath, found map[string]*toggle, add func(keyPath, bool) *toggle) {
	earlier := map[parse.Node][]keyPath{} // what an "else if" has tested on the way to a node
	visit := func(node parse.Node) {
		branch, ok := node.(*parse.IfNode)
		if !ok {
			return
		}
		tested := testedValues(branch.Pipe, base)
		together := slices.Concat(earlier[node], tested)
		if branch.ElseList != nil {
			for _, next := range branch.ElseList.Nodes {
				earlier[next] = together
			}
		}
		for _, at := range tested {
			t := found[at.String()]
			isSwitch := t != nil || r.isOffByDefault(at)
			if isSwitch && podText.MatchString(branch.List.String()) {
				t = add(at, true)
				t.component = true
			}
			if t == nil {
				continue
			}
			for _, other := range together {
				if other.in(r.values) == true && !slices.ContainsFunc(t.rivals, func(known *toggle) bool { return slices.Equal(known.at, other) }) {
					t.rivals = append(t.rivals, r.toggle(other, false))
				}
			}
		}
	}
	instrument.WalkText(template, visit)
}

// isOffByDefault reports whether a value is false, or is an absent "enabled".
// Options of an image, such as useDigest, are not components.
func (r *Release) isOffByDefault(at keyPath) bool {
	if len(at) > 1 && strings.HasSuffix(strings.ToLower(at[len(at)-2].key), "image") {
		return false
	}
	value := at.in(r.values)
	if value == nil {
		return onKey.MatchString(at.last())
	}
	return value == false
}

// testedValues returns the paths under .Values that a condition reads.
func testedValues(condition *parse.PipeNode, base keyPath) []keyPath {
	var paths []keyPath
	instrument.Walk(condition, func(node parse.Node) {
		var keys []string
		switch node := node.(type) {
		case *parse.FieldNode:
			keys = node.Ident
		case *parse.VariableNode:
			keys = node.Ident[1:]
		case *parse.ChainNode: // (.Values.metrics).enabled
			keys = strings.Split(strings.NewReplacer("(", "", ")", "").Replace(node.String()), ".")[1:]
		}
		if len(keys) < 2 || keys[0] != "Values" {
			return
		}
		if keys[1] == "global" {
			paths = append(paths, dotted(nil, strings.Join(keys[1:], ".")))
		} else {
			paths = append(paths, dotted(base, strings.Join(keys[1:], ".")))
		}
	})
	return paths
}

// overlay returns the values that put toggles in their states.
func overlay(toggles []*toggle) Values {
	values := map[string]any{}
	for _, t := range toggles {
		t.put(values, t.at)
	}
	return Values{file: &valuesFile{values: values}}
}

// put returns within, changed so that the rest of the toggle's path leads to its state.
func (t *toggle) put(within any, rest keyPath) any {
	if len(rest) == 0 {
		return t.to
	}
	if i := rest[0].index; i >= 0 {
		if within == nil {
			within = mapLeaves(t.list, nil, keep)
		}
		if items, _ := within.([]any); i < len(items) {
			items[i] = t.put(items[i], rest[1:])
		}
		return within
	}
	fields, ok := within.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	fields[rest[0].key] = t.put(fields[rest[0].key], rest[1:])
	return fields
}
