package git

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// login returns the login in an address, or else the one that Git's credential
// store keeps for its scheme and host: https://git-scm.com/docs/git-credential-store.
// Other credential helpers are programs, and are not run.
func login(a Address) *url.Userinfo {
	if _, whole := a.web.User.Password(); whole {
		return a.web.User
	}
	home, _ := os.UserHomeDir()
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	for _, file := range []string{filepath.Join(home, ".git-credentials"), filepath.Join(config, "git", "credentials")} {
		data, _ := os.ReadFile(file)
		for line := range strings.FieldsSeq(string(data)) {
			stored, err := url.Parse(line)
			if err != nil || stored.Scheme != a.web.Scheme || !strings.EqualFold(stored.Host, a.web.Host) {
				continue
			}
			if strings.HasPrefix(a.web.Path, stored.Path) {
				return stored.User
			}
		}
	}
	return a.web.User
}
