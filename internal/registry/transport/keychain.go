package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"helm.sh/helm/v4/pkg/helmpath"

	"github.com/archcheck/archcheck/internal/memo"
)

// helperTimeout is how long a credential helper may take, prompts included.
const helperTimeout = 30 * time.Second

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
	// given, if set, is asked instead.
	given   authn.Keychain
	timeout time.Duration

	load   sync.Once
	files  []*configfile.ConfigFile
	broken string
	logins memo.Map[string, login] // by host, or by repository if given
}

// Login says where the credentials for a repository come from, and whether
// there are any. Without any, source is empty or names what could not be read.
func (t *Transport) Login(ctx context.Context, registry, repository string) (source string, found bool) {
	l := t.keychain.lookup(ctx, apiHost(registry), repository)
	return l.source, l.credential != credential{}
}

// under joins a path, or returns "" if its folder is not known.
func under(folder string, names ...string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, filepath.Join(names...))
}

func home() string {
	folder, _ := os.UserHomeDir()
	return folder
}

func configHome() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), under(home(), ".config")) }

// read loads every config, in order of precedence. Podman's places are in
// https://github.com/containers/image/blob/main/pkg/docker/config/config.go
func (k *keychain) read() {
	k.readFile(os.Getenv("REGISTRY_AUTH_FILE"))
	if config := os.Getenv(configfile.DockerEnvConfigKey); config != "" {
		k.add(configfile.DockerEnvConfigKey, strings.NewReader(config))
	}
	k.readFile(under(cmp.Or(os.Getenv("DOCKER_CONFIG"), under(home(), ".docker")), "config.json"))

	if folder := os.Getenv("XDG_RUNTIME_DIR"); folder != "" {
		k.readFile(under(folder, "containers", "auth.json"))
	} else if name := fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid()); exists(name) {
		k.readFile(name)
	}
	k.readFile(under(configHome(), "containers", "auth.json"))
	if runtime.GOOS != "linux" { // there, podman login ignores XDG_CONFIG_HOME
		k.readFile(under(home(), ".config", "containers", "auth.json"))
	}

	k.readFile(cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmConfig()))
}

// helmConfig returns Helm's default config. With no home folder, helmpath would look
// under the working folder, whose files must not name a credential helper to run.
func helmConfig() string {
	name := helmpath.ConfigPath("registry", "config.json")
	if !filepath.IsAbs(name) && os.Getenv(helmpath.ConfigHomeEnvVar) == "" {
		return ""
	}
	return name
}

// exists is false too for a file in a folder that only root may enter.
func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func (k *keychain) readFile(name string) {
	data, err := os.ReadFile(name)
	if err == nil {
		k.add(name, bytes.NewReader(data))
	} else if !errors.Is(err, fs.ErrNotExist) {
		k.broken = name + " could not be read"
	}
}

func (k *keychain) add(name string, text io.Reader) {
	config := configfile.New(name)
	if config.LoadFromReader(transform.NewReader(text, unicode.BOMOverride(transform.Nop))) != nil {
		// The parser's message could quote a secret.
		k.broken = name + " is not a valid Docker config"
		return
	}
	k.files = append(k.files, config)
}

func (k *keychain) lookup(ctx context.Context, host, repository string) login {
	if k.given != nil {
		l, _ := k.logins.Do(ctx, host+"/"+repository, func() (login, error) { return k.resolve(ctx, host, repository), ctx.Err() })
		return l
	}
	k.load.Do(k.read)
	registry, keys := host, []string{host}
	if host == dockerHub {
		registry, keys = "docker.io", []string{"https://index.docker.io/v1/", "docker.io", dockerHub}
	}
	// Podman can hold a login for a namespace, which beats the host's.
	for prefix := repository; prefix != "." && prefix != "/"; prefix = path.Dir(prefix) {
		for _, file := range k.files {
			if c := credentialOf(file.AuthConfigs[registry+"/"+prefix]); c != (credential{}) {
				return login{c, file.Filename}
			}
		}
	}
	l, _ := k.logins.Do(ctx, host, func() (login, error) {
		// A helper is a program that can hang, and takes no context.
		found := make(chan login, 1)
		go func() { found <- k.search(keys) }()
		select {
		case l := <-found:
			return l, nil
		case <-time.After(k.timeout):
			return login{source: "the credential helper did not answer"}, nil
		case <-ctx.Done():
			return login{}, context.Cause(ctx)
		}
	})
	return l
}

// resolve asks the given keychain.
func (k *keychain) resolve(ctx context.Context, host, repository string) login {
	if host == dockerHub {
		host = name.DefaultRegistry
	}
	registry, _ := name.NewRegistry(host)
	var config *authn.AuthConfig
	authenticator, err := authn.Resolve(ctx, k.given, registry.Repo(repository))
	if err == nil {
		config, err = authn.Authorization(ctx, authenticator)
	}
	if err != nil {
		return login{source: "the keychain failed"}
	}
	c := credential{config.Username, config.Password, config.IdentityToken, config.RegistryToken}
	if decoded, _ := base64.StdEncoding.DecodeString(config.Auth); len(decoded) > 0 {
		c.username, c.password, _ = strings.Cut(string(decoded), ":")
	}
	if c == (credential{}) {
		return login{}
	}
	return login{c, "the keychain"}
}

func (k *keychain) search(keys []string) login {
	none := login{source: k.broken}
	for _, file := range k.files {
		for _, key := range keys {
			// ConfigFile.GetAuthConfig would read DOCKER_AUTH_CONFIG again, and print what it dislikes.
			source, store := file.Filename, credentials.NewFileStore(file)
			if helper := cmp.Or(file.CredentialHelpers[key], file.CredentialsStore); helper != "" {
				source, store = "docker-credential-"+helper, credentials.NewNativeStore(file, helper)
			}
			auth, err := store.Get(key)
			if err != nil {
				none.source = source + " failed"
			} else if c := credentialOf(auth); c != (credential{}) {
				return login{c, source}
			}
		}
	}
	return none
}
