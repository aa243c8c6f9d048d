// Package git reads Git repositories without the git program: the checkout that
// holds a path, and single commits of a remote over HTTP(S). It writes to no
// repository.
package git

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// Address is where a repository is, in the form that it has over HTTP(S).
type Address struct {
	web url.URL
	// converted says that it was written for another protocol, so its port is not known.
	converted bool
}

var (
	scpForm = regexp.MustCompile(`^(?:[^@/]+@)?([^:/]{2,}):([^/].*|/[^/].*)$`)
	// Azure DevOps has other hosts and paths for SSH than for HTTPS.
	azurePath = regexp.MustCompile(`^/v3/([^/]+/[^/]+)/([^/]+)$`)
)

// ParseAddress reads a repository's URL, user@host:path or host/path.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimPrefix(strings.TrimSpace(text), "git::")
	if !strings.Contains(text, "://") {
		text = "ssh://" + scpForm.ReplaceAllString(text, "$1/$2")
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Host[0] == '.' {
		return Address{}, errors.New("it is not the URL of a Git repository on a server")
	}
	a := Address{web: url.URL{Scheme: u.Scheme, User: u.User, Host: strings.ToLower(u.Host), Path: "/" + strings.Trim(u.Path, "/")}}
	if u.Scheme == "http" || u.Scheme == "https" {
		a.web.Host = strings.TrimSuffix(a.web.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
		return a, nil
	}
	a.converted, a.web.Scheme, a.web.User = true, "https", nil
	a.web.Host = strings.TrimPrefix(a.web.Hostname(), "ssh.")
	if a.web.Host == "dev.azure.com" {
		a.web.Path = azurePath.ReplaceAllString(a.web.Path, "/$1/_git/$2")
	}
	return a, nil
}

// String returns the URL without its login.
func (a Address) String() string { return a.web.Scheme + "://" + a.web.Host + a.web.Path }

// Same reports whether both are spellings of one repository.
func (a Address) Same(b Address) bool {
	samePort := a.converted || b.converted || a.web.Port() == b.web.Port()
	return samePort && a.web.Hostname() == b.web.Hostname() && a.path() == b.path()
}

// path leaves out what servers ignore, and the /scm that Bitbucket adds for HTTP.
func (a Address) path() string {
	return strings.TrimPrefix(strings.TrimSuffix(strings.ToLower(a.web.Path[1:]), ".git"), "scm/")
}
