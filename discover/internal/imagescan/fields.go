package imagescan

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// role is the part of a reference that a field holds.
type role int

const (
	registryPart role = iota
	repositoryPart
	namePart // "name" or "url", which is an image's only under a key that says so, or beside a registry and a tag
	imagePart
	tagPart
	versionPart
	digestPart
	roles
)

var (
	roleWords = map[string]role{
		"registry": registryPart, "hub": registryPart, "repository": repositoryPart, "repo": repositoryPart,
		"name": namePart, "url": namePart, "uri": namePart, "image": imagePart, "img": imagePart,
		"tag": tagPart, "version": versionPart, "digest": digestPart, "sha": digestPart, "sha256": digestPart,
	}
	// Keys under which a repository and a tag are those of code or of a chart.
	sourceWords = set("git github gitlab source chart helm")
	fillerWords = set("image img default base new docker container")
)

// fits reports whether text can be that part of a reference.
func (r role) fits(text string) bool {
	switch r {
	case registryPart:
		return isPrefix(text)
	case namePart:
		return text != "" && !strings.Contains(text, "://")
	case tagPart, versionPart:
		return text != "" && !strings.Contains(text, "/")
	}
	return text != ""
}

// part returns a key's role, and the rest of the key, which the fields of one
// reference share: PROXY_IMAGE and PROXY_IMAGE_TAG both have the stem "proxy".
func (n name) part() (r role, stem string, ok bool) {
	if len(n.words) == 0 || n.says == promises || n.closed {
		return 0, "", false
	}
	last := len(n.words) - 1
	endsInAddress := n.words[last] == "url" || n.words[last] == "host"
	if last > 0 && endsInAddress && slices.Contains([]string{"registry", "repo", "repository"}, n.words[last-1]) {
		last--
	}
	r, ok = roleWords[n.words[last]]
	denied := r == imagePart && n.denies
	if !ok || denied {
		return 0, "", false
	}
	if r == namePart && n.says == names {
		r = imagePart
	}
	return r, strings.Join(slices.DeleteFunc(slices.Clone(n.words[:last]), func(word string) bool { return fillerWords[word] }), " "), true
}

// parts are the fields of one stem, by role.
type parts struct {
	fields [roles]field
	text   [roles]string
	// imagePath is the field of [Known.Images] that makes them an image, if any does.
	imagePath string
}

// compose finds references that are split over several fields, and returns the
// values that it used up. How a program joins them is not known, so each is a
// guess, unless the caller knows one of its parts, or their map.
func (s *scanner) compose(fields []field, at place) map[*yaml.Node]bool {
	var order []*parts
	var stems map[string]*parts
	for _, f := range fields {
		r, stem, ok := f.key.part()
		text := expand(document.String(f.value), at.vars)
		if !ok || !r.fits(text) {
			continue
		}
		if r == namePart && s.known.Images[f.value] != "" {
			r = imagePart
		}
		if stems == nil {
			stems = map[string]*parts{}
		}
		if stems[stem] == nil {
			stems[stem] = &parts{imagePath: at.imagePath}
			order = append(order, stems[stem])
		}
		if p := stems[stem]; p.text[r] == "" || f.key.words[0] == "new" {
			p.fields[r], p.text[r] = f, text
			p.imagePath = cmp.Or(s.known.Images[f.value], p.imagePath)
		}
	}
	var used map[*yaml.Node]bool
	for _, p := range order {
		if shared := stems[""]; shared != nil && p.text[imagePart] != "" && !versioned(p.text[imagePart]) && p.text[registryPart]+p.text[repositoryPart] == "" {
			p.text[registryPart] = shared.text[registryPart]
			if shared.text[imagePart] == "" && !strings.ContainsAny(p.text[imagePart], "/.") {
				p.text[repositoryPart] = shared.text[repositoryPart]
			}
		}
		// Beside a whole image, a repository without a host is more likely one of code.
		if p.imagePath != "" && versioned(p.text[imagePart]) && !isPrefix(p.text[registryPart]+p.text[repositoryPart]) {
			p.text[repositoryPart] = ""
		}
		text, main := p.join(at)
		if text == "" || s.known.Secret {
			continue
		}
		if used == nil {
			used = map[*yaml.Node]bool{}
		}
		used[main.value] = true
		if main.value != p.fields[repositoryPart].value {
			used[p.fields[repositoryPart].value] = true
		}
		m, where := Mention{Text: text, Line: main.value.Line, Field: main.key.text, value: main.value}, at
		switch {
		case p.imagePath != "":
			for _, r := range []role{registryPart, tagPart, versionPart, digestPart} {
				used[p.fields[r].value] = true
			}
			m.Field, where.imagePath = p.imagePath, p.imagePath
			m.Weak = !versioned(text) && s.known.Images[main.value] == "" // its tag is chosen at run time
			s.emit(where, m)
		case weigh(text, names) != none && parses(text):
			m.Weak, m.Split = true, imageref.HasRegistry(text) && versioned(text)
			where.off = at.off || s.unused[main.value]
			s.emit(where, m)
		}
	}
	return used
}

// mainPart returns the part that holds the image's name, if the parts are an image's.
func (p *parts) mainPart(at place) (main role, ok bool) {
	t := p.text
	if t[imagePart] != "" {
		return imagePart, true
	}
	amongImages := at.among && at.key.says == silent
	inImage := p.imagePath != "" || at.key.says >= names || amongImages
	// With a tag, the parts may be an image's under any key but that of a source.
	tagged := t[tagPart] != "" && !slices.ContainsFunc(at.key.words, func(word string) bool { return sourceWords[word] })
	if t[namePart] != "" {
		underOneImage := at.key.says >= names && !strings.HasSuffix(at.key.text, "s")
		outranksRepository := t[repositoryPart] == "" || underOneImage
		hasPathOrVersion := strings.Contains(t[namePart], "/") || t[tagPart]+t[versionPart]+t[digestPart] != ""
		if inImage && outranksRepository && hasPathOrVersion {
			return namePart, true
		}
		if tagged && t[registryPart] != "" && t[repositoryPart] == "" {
			return namePart, true
		}
	}
	if t[repositoryPart] == "" {
		return 0, false
	}
	taggedPath := tagged && strings.Contains(t[registryPart]+t[repositoryPart], "/")
	return repositoryPart, inImage || p.fields[repositoryPart].key.says >= mentions || taggedPath
}

// join returns the reference that the parts make, and the field with its name.
// It returns "" if they make none, or one field holds all of it.
func (p *parts) join(at place) (string, field) {
	t := p.text
	main, ok := p.mainPart(at)
	if !ok {
		return "", field{}
	}
	text := t[main]
	if main != repositoryPart && !imageref.HasRegistry(text) {
		if strings.HasSuffix(t[repositoryPart], "/"+text) {
			text = t[repositoryPart]
		} else {
			text = prefix(t[repositoryPart], text)
		}
	}
	if !imageref.HasRegistry(text) {
		registry := t[registryPart]
		if registry == "" && !versioned(text) && !strings.Contains(text, "/") {
			registry = at.registry
		}
		text = prefix(registry, text)
	}
	if !versioned(text) {
		text += p.version(at, text != t[main] && t[registryPart]+t[repositoryPart] == "")
	} else if !strings.Contains(text, "@") {
		text += p.digest()
	}
	complete := main == imagePart || versioned(text)
	if text == t[main] && complete {
		return "", field{}
	}
	if !versioned(text) && main != imagePart && at.imagePath == "" {
		return "", field{} // a repository alone is a prefix, or its tag is chosen at run time
	}
	return text, p.fields[main]
}

func (p *parts) version(at place, inherit bool) string {
	tag := cmp.Or(p.text[tagPart], p.text[versionPart])
	if tag == "" && inherit {
		tag = at.tag
	}
	switch {
	case tag == "":
		return p.digest()
	case strings.HasPrefix(tag, "sha256:"):
		return "@" + tag
	case strings.Contains(tag, "@"):
		return ":" + tag
	}
	return ":" + tag + p.digest()
}

func (p *parts) digest() string {
	hex := strings.TrimPrefix(strings.TrimPrefix(p.text[digestPart], "@"), "sha256:")
	if len(hex) != 64 {
		return ""
	}
	return "@sha256:" + hex
}

// isPrefix reports whether text starts with a registry's host.
func isPrefix(text string) bool {
	return imageref.HasRegistry(text+"/") && !strings.Contains(text, "://")
}

func prefix(before, text string) string {
	if before == "" || strings.Contains(before, "://") {
		return text
	}
	return strings.TrimSuffix(before, "/") + "/" + text
}

// withDefaults takes up a registry and tag that a map, or its "global" map,
// sets for the bare image names under it.
func (p place) withDefaults(node *yaml.Node) place {
	for _, scope := range []*yaml.Node{document.Get(node, "global"), node} {
		for _, key := range []string{"base", "defaultRegistry", "imagePrefix", "registry", "imageRegistry", "hub"} {
			if registry := document.String(scope, key); isPrefix(registry) && parses(strings.TrimSuffix(registry, "/")+"/name") {
				p.registry = registry
			}
		}
		p.tag = cmp.Or(document.String(scope, "tag"), document.String(scope, "imageTag"), p.tag)
	}
	return p
}
