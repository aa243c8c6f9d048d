package helm

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/helmpath"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

// repository is what `helm repo add` records.
type repository struct {
	Name, URL string
	login     transport.WebLogin
}

func recordedRepositories() []repository {
	file := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	// A file that is absent or damaged records none.
	data, _ := document.ReadFile(file)
	docs, _ := document.Parse(file, data)
	var all []repository
	for _, doc := range docs {
		for _, entry := range document.Items(doc, "repositories") {
			get := func(key string) string { return document.String(entry, key) }
			all = append(all, repository{get("name"), get("url"), transport.WebLogin{
				Username: get("username"), Password: get("password"), AnyHost: get("pass_credentials_all") == "true",
				CertFile: get("certFile"), KeyFile: get("keyFile"), CAFile: get("caFile"), Insecure: get("insecure_skip_tls_verify") == "true",
			}})
		}
	}
	return all
}

// IsRepository reports whether `helm repo add` recorded a repository of that name.
func IsRepository(name string) bool {
	return slices.ContainsFunc(recordedRepositories(), func(r repository) bool { return r.Name == name })
}

// findRepository returns the repository that @NAME or alias:NAME stands for. A
// URL stands for itself, with the login of the nearest recorded one that it lies under.
func findRepository(address string) (repository, error) {
	name, isAlias := strings.CutPrefix(strings.Replace(address, "alias:", "@", 1), "@")
	var nearest repository
	for _, r := range recordedRepositories() {
		if isAlias && r.Name == name {
			return r, nil
		}
		if strings.HasPrefix(address+"/", strings.TrimSuffix(r.URL, "/")+"/") && len(r.URL) > len(nearest.URL) {
			nearest = r
		}
	}
	if isAlias {
		return nearest, fmt.Errorf("no repository is named %s; run `helm repo add`, or write its URL", name)
	}
	nearest.URL = address
	return nearest, nil
}

// withLogin returns a context whose downloads use the repository's password and certificates.
func (r repository) withLogin(ctx context.Context) context.Context {
	site, err := url.Parse(r.URL)
	if r.Name == "" || err != nil {
		return ctx // the download reports a bad URL
	}
	r.login.Site = site
	return transport.WithWebLogin(ctx, r.login)
}
