package imagescan

import (
	"slices"
	"strings"
	"unicode"
)

// claim is how firmly a key says that its value is an image.
type claim int

const (
	silent   claim = iota
	mentions       // IMAGE_PROXY, image-for-tests
	names          // image, sidecarImage, --shell-image, imageName
	promises       // RELATED_IMAGE_*
)

// name is what a key, variable or flag says about its value.
type name struct {
	text  string
	words []string
	says  claim
	// denies marks keys such as imagePullPolicy, whose value is something else.
	denies bool
	// prose marks keys whose text is for people, or must not be shown, and closed those under which nothing is read.
	prose, closed bool
	// neutral marks keys such as "default", which say nothing by themselves.
	neutral bool
	// version marks keys such as "tag", and imageVersion those such as "imageTag".
	version, imageVersion bool
}

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// Words after "image" that leave the value an image.
	sameThing = set("name names ref refs reference references uri url spec override overrides list full path location")
	// Last words that make the value something else.
	otherThing = set(`policy policies secret secrets tag tags version versions registry registries digest sha prefix suffix
		host hostname port addr address endpoint endpoints dir directory folder file format type size width height id ids
		class family project stream streams selector pattern patterns regex regexp filter timeout interval period user
		username password token enabled mirror mirrors namespace variant os arch mode`)
	// Words before "image" that make it a picture or a disk, unless its value shows otherwise.
	otherImage = set("logo icon background avatar banner favicon og preview thumbnail ami")
	// Words before "image" that make it a rule about images.
	ruleWords = set("allowed exempt excluded exclude ignore ignored denied blocked skip forbidden disallowed banned")
	// Words after "image" that do so.
	ruleLists     = set("allowlist denylist blocklist whitelist blacklist")
	versionWords  = set("tag tags version versions digest sha")
	proseWords    = set("description descriptions summary message comment comments documentation doc docs help readme notes note usage changelog changes md expr query password passwd token secret credentials")
	producedWords = set("output destination dest")
	neutralWords  = set("default defaults value values options option name ref reference uri url list items")
	// Keys of Kubernetes objects whose values only look like references.
	neverKeys = set(`labels matchLabels matchExpressions selector nodeSelector tolerations affinity managedFields
		ownerReferences finalizers resourceNames roleRef subjects imagePullSecrets openAPIV3Schema`)
)

func readName(text string) name {
	n := name{text: text, words: splitWords(text[strings.LastIndexByte(text, '/')+1:])}
	if len(n.words) == 0 {
		return n
	}
	// IMAGE_AND_VERSION and imageWithTag hold what IMAGE does.
	if end := len(n.words) - 2; end > 0 && isConjunction(n.words[end]) && versionWords[n.words[end+1]] {
		n.words = n.words[:end]
	}
	last := n.words[len(n.words)-1]
	n.neutral = len(n.words) == 1 && neutralWords[last]
	at := -1
	for i, word := range n.words {
		if isImageWord(word) {
			at = i
		}
	}
	n.closed, n.prose = neverKeys[text], at < 0 && proseWords[last]
	n.version, n.imageVersion = versionWords[last], versionWords[last] && at >= 0
	switch {
	case strings.HasPrefix(text, "RELATED_IMAGE_"):
		n.says = promises
	case at < 0:
		n.denies = otherThing[last] && last != "versions" && last != "version"
	case at > 0 && ruleWords[n.words[at-1]], ruleLists[last]:
		n.closed = true
	case at > 0 && otherImage[n.words[at-1]], at < len(n.words)-1 && otherThing[last]:
		n.denies = true
	case !slices.ContainsFunc(n.words[at+1:], func(word string) bool { return !sameThing[word] }):
		n.says = names
	default:
		n.says = mentions
	}
	return n
}

// holdsTag reports whether text is a tag with its digest, which parses as the
// name of an image with one.
func (n name) holdsTag(text string) bool {
	tag, _, pinned := strings.Cut(text, "@")
	if !pinned || strings.ContainsAny(tag, "/:") {
		return false
	}
	if n.version {
		return true
	}
	return n.says < names && plainVersion.MatchString(tag)
}

// holdsImage reports whether the key is for an image's tag, and text is the whole image.
func (n name) holdsImage(text string) bool {
	repository, _, _ := strings.Cut(text, "@")
	return n.imageVersion && versioned(text) && strings.ContainsAny(repository, "/:")
}

func isImageWord(word string) bool {
	return word == "img" || word == "pullspec" || word == "imagename" || word == "imageref" ||
		strings.HasSuffix(word, "image") || strings.HasSuffix(word, "images")
}

// splitWords splits camelCase, snake_case and kebab-case into lower-case words.
func splitWords(text string) []string {
	var words []string
	start := -1
	for i := 0; i <= len(text); i++ {
		inWord := i < len(text) && isAlphanumeric(text[i])
		if start >= 0 && (!inWord || isHump(text, i)) {
			words, start = append(words, strings.ToLower(text[start:i])), -1
		}
		if inWord && start < 0 {
			start = i
		}
	}
	return words
}

// isHump reports whether a capital inside a word starts another, as in imageTag and OCIImage.
func isHump(text string, i int) bool {
	if !isUpper(text[i]) {
		return false
	}
	beforeLower := i+1 < len(text) && unicode.IsLower(rune(text[i+1]))
	return !isUpper(text[i-1]) || beforeLower
}

func isConjunction(word string) bool { return word == "and" || word == "with" }

func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isLetter(c byte) bool       { return isUpper(c) || isLower(c) }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
