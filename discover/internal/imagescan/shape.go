package imagescan

import (
	"path"
	"regexp"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// weight is how good the evidence for one value is.
type weight int

const (
	none weight = iota
	weak
	strong
)

// maxReference is above the longest name, tag and digest together.
const maxReference = 600

var (
	// Hosts that are called as registries are: ghcr.io, registry.k8s.io, x.azurecr.io.
	registryHost = regexp.MustCompile(`(^|[.-])([a-z]*cr|registry\w*|reg|docker\w*|quay|harbor|x?pkg|oci|ocir|cgr|jfrog|artifactory|containers?|images?|hub)[.-]`)
	// Hosts of source code, of Kubernetes labels and of services in a cluster.
	otherHost    = regexp.MustCompile(`^(github\.com|gitlab\.com|bitbucket\.org|golang\.org|(.*\.)?kubernetes\.io|www\..*|.*\.googleapis\.com)$`)
	versionTag   = regexp.MustCompile(`^(v\d|latest|stable|main$|master$|edge|nightly|sha-|[0-9a-f]{7,}$)|\d\.\d|^\d+-[a-z]`)
	plainVersion = regexp.MustCompile(`^(v?\d+([.-].*)?|latest)$`)
	brokenPin    = regexp.MustCompile(`^[a-z0-9][\w.:/-]*@sha(256|512):\w*$`)
	brokenTag    = regexp.MustCompile(`^[a-z0-9][a-z0-9_.:-]*(/[a-z0-9_.-]+)+:(<no value>|<nil>|%!\w\(.*\))?$`)
	// NAME:1.2 or NAME:latest, which no address or role looks like.
	officialImage = regexp.MustCompile(`^[a-z][a-z0-9-]+:(latest|v?\d+\.\d+(\.\d+)?(-[a-z][\w.-]*)?)$`)
	fileTypes     = set(".png .jpg .jpeg .gif .svg .ico .webp .iso .img .qcow2 .raw .vhd .vmdk .ova .tar .gz .tgz .xz .zip .yaml .yml .json .txt .conf .sh .py .go .md .html .log .sock .git .pem .crt .key")
	notNames      = set("true false yes no on off none null nil auto default always never enabled disabled latest string image images unknown custom version release")
	mediaTypes    = set("image application text video audio")
)

func parses(text string) bool {
	if len(text) > maxReference {
		return false
	}
	_, err := imageref.Parse(text)
	return err == nil
}

func versioned(text string) bool { return imageref.HasVersion(text) }

func allDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// weigh judges one word, given how firmly its key says that it is an image.
func weigh(text string, says claim) weight {
	plainWord := says == silent && !strings.Contains(text, ":")
	if plainWord || len(text) > maxReference {
		return none
	}
	if !parses(text) {
		return weighBroken(text, says)
	}
	if strings.Contains(text, "@") {
		return strong
	}
	repository, tag := text, ""
	if versioned(text) {
		cut := strings.LastIndexByte(text, ':')
		repository, tag = text[:cut], text[cut+1:]
	}
	first, rest, nested := strings.Cut(repository, "/")
	mayBePosition := tag == "" || allDigits(tag) // as in main.go:12
	isFile := mayBePosition && fileTypes[path.Ext(repository)]
	switch {
	case otherHost.MatchString(first), repository == "sha256", isFile, strings.Trim(repository, "0123456789.-") == "":
		return none
	case tag == "":
		return weighUntagged(first, rest, says)
	case !nested:
		return weighShort(repository, tag, says)
	case says >= mentions:
		return strong
	case imageref.HasRegistry(text):
		return weighUnnamed(first, rest, tag)
	case versionTag.MatchString(tag) && !allDigits(tag) && !strings.Contains(rest, "/"):
		return weak // acme/app:1.2
	}
	return none
}

func weighBroken(text string, says claim) weight {
	likelyImage := says >= mentions || imageref.HasRegistry(text)
	switch {
	case likelyImage && brokenPin.MatchString(text) && !strings.HasSuffix(text, ":"):
		return strong
	case says < names || !brokenTag.MatchString(text):
		return none
	case strings.HasSuffix(text, ":"):
		return weak // a program may append the tag
	}
	return strong
}

// looksUnfinished reports whether text was meant as a reference, but has a
// variable, a capital or a build tool's prefix left in it.
func looksUnfinished(text string) bool {
	if strings.ContainsAny(text, " \t\n,;=%\"") || parses(text) || len(text) > maxReference {
		return false
	}
	if strings.HasPrefix(text, "ko://") {
		return true
	}
	first, _, _ := strings.Cut(text, "/")
	return registryHost.MatchString(first) && imageref.HasRegistry(text) && versioned(text)
}

func weighUntagged(first, rest string, says claim) weight {
	nested := rest != ""
	switch {
	case says < mentions, mediaTypes[first], !nested && notNames[first], !nested && strings.Contains(first, "."):
		return none
	case says >= names, strings.Contains(rest, "/") && registryHost.MatchString(first):
		return weak
	}
	return none
}

// weighShort judges NAME:TAG, which is also how addresses and roles are written.
func weighShort(repository, tag string, says claim) weight {
	portLength := len(tag) >= 3 && len(tag) <= 5
	port := tag == "80" || (portLength && allDigits(tag))
	host := repository == "localhost" || strings.Contains(repository, ".")
	switch {
	case host && allDigits(tag):
		return none
	case says >= names:
		return strong
	case says == mentions && !port && looksLikeVersion(tag):
		return strong
	case says == mentions && !port && repository != "system":
		return weak
	}
	return none
}

// weighUnnamed judges HOST/PATH:TAG under a key that says nothing. Labels,
// taints and resource names are written in the same way.
func weighUnnamed(host, rest, tag string) weight {
	registry := registryHost.MatchString(host) || strings.HasPrefix(host, "localhost") || strings.HasPrefix(host, "127.")
	version := versionTag.MatchString(tag)
	switch {
	case strings.HasSuffix(tag, "Schedule") || tag == "NoExecute":
		return none
	case registry, version && strings.Contains(rest, "/"), strings.Contains(host, ":") && isDigit(tag[len(tag)-1]):
		return strong
	case strings.Contains(host, ":") && !strings.HasSuffix(host, ":5000") && tag != "latest":
		return none // an address with a path
	case version, strings.Contains(rest, "/"):
		return weak
	}
	return none
}

func looksLikeVersion(tag string) bool {
	return strings.ContainsAny(tag, "0123456789") || versionTag.MatchString(tag)
}
