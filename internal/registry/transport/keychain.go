package transport

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/types"

	"github.com/archcheck/archcheck/internal/memo"
)

// helperPatience is how long a credential helper may take, prompts included.
const helperPatience = 30 * time.Second

// credential is a way to log in. The zero value is a stranger.
type credential struct {
	username, password string
	identityToken      string // an OAuth2 refresh token
	registryToken      string // a bearer token, sent as it is
}

func credentialOf(a types.AuthConfig) credential {
	return credential{a.Username, a.Password, a.IdentityToken, a.RegistryToken}
}

// login is the outcome of looking for credentials.
type login struct {
	credential
	// source names where they came from or, if there are none, what failed.
	source string
}

// keychain finds credentials in the Docker, Podman and Helm configs. It reads
// all of them, where go-containerregistry's stops at the first that exists.
type keychain struct {
	patience time.Duration

	load   sync.Once
	files  []*configfile.ConfigFile
	broken string
	hosts  memo.Map[string, login]
}

// Login says where the credentials for a repository come from, and whether
// there are any. Without any, source is empty or names what could not be read.
func (t *Transport) Login(ctx context.Context, registry, repository string) (source string, found bool) {
	l := t.keychain.lookup(ctx, apiHost(registry), repository)
	return l.source, l.credential != credential{}
}

func configPaths() []string {
	home, _ := os.UserHomeDir()
	under := func(dir, file string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, file)
	}
	settings := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), under(home, ".config"))
	return []string{
		os.Getenv("REGISTRY_AUTH_FILE"),
		under(cmp.Or(os.Getenv("DOCKER_CONFIG"), under(home, ".docker")), "config.json"),
		under(os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"),
		under(settings, "containers/auth.json"),
		cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), under(settings, "helm/registry/config.json")),
	}
}

func (k *keychain) read() {
	for _, name := range configPaths() {
		file, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		config := configfile.New(name)
		if err == nil {
			err = config.LoadFromReader(file)
			_ = file.Close()
		}
		if err != nil {
			// The parser's message could quote a secret.
			k.broken = name + " could not be read"
			continue
		}
		k.files = append(k.files, config)
	}
}

func (k *keychain) lookup(ctx context.Context, host, repository string) login {
	k.load.Do(k.read)
	keys := []string{host}
	if host == dockerHub {
		keys = []string{"docker.io", "https://index.docker.io/v1/", dockerHub}
	}
	// Podman can hold a login for a namespace, which beats the host's.
	for prefix := repository; prefix != "." && prefix != "/"; prefix = path.Dir(prefix) {
		for _, file := range k.files {
			if c := credentialOf(file.AuthConfigs[keys[0]+"/"+prefix]); c != (credential{}) {
				return login{c, file.Filename}
			}
		}
	}
	l, _ := k.hosts.Do(ctx, host, func() (login, error) {
		// A helper is a program that can hang, and takes no context.
		found := make(chan login, 1)
		go func() { found <- k.search(keys) }()
		select {
		case l := <-found:
			return l, nil
		case <-time.After(k.patience):
			return login{source: "the credential helper did not answer"}, nil
		case <-ctx.Done():
			return login{}, context.Cause(ctx)
		}
	})
	return l
}

func (k *keychain) search(keys []string) login {
	none := login{source: k.broken}
	for _, file := range k.files {
		for _, key := range keys {
			source := file.Filename
			if helper := cmp.Or(file.CredentialHelpers[key], file.CredentialsStore); helper != "" {
				source = "docker-credential-" + helper
			}
			auth, err := file.GetAuthConfig(key)
			if err != nil {
				none.source = source + " failed"
			} else if c := credentialOf(auth); c != (credential{}) {
				return login{c, source}
			}
		}
	}
	return none
}
