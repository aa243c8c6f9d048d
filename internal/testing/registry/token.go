package registry

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/distribution/distribution/v3/registry/auth/token"
)

const (
	tokenPath = "/token"
	service   = "testregistry"
	tokenLife = time.Hour
)

// tokenService issues the JSON Web Tokens that distribution checks.
type tokenService struct {
	store   *Store
	options Options
	key     ed25519.PrivateKey
	live    sync.Map // the tokens that have not been expired
}

func newTokenService(store *Store, options Options) *tokenService {
	_, key, err := ed25519.GenerateKey(nil)
	check(err)
	return &tokenService{store: store, options: options, key: key}
}

// writeKeys writes the public key to a temporary file, as a JSON Web Key Set.
func (s *tokenService) writeKeys() (string, error) {
	file, err := os.CreateTemp("", "testregistry-*.jwks")
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(file, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": %q, "x": %q}]}`,
		service, base64.RawURLEncoding.EncodeToString(s.key.Public().(ed25519.PublicKey)))
	return file.Name(), errors.Join(err, file.Close())
}

func (s *tokenService) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	offered, valid := credentials(req)
	if offered && !valid {
		writeError(w, http.StatusUnauthorized, "UNAUTHORIZED")
		return
	}
	scopes := strings.Fields(strings.Join(req.Form["scope"], " "))
	if s.options.FirstScopeOnly && len(scopes) > 1 {
		scopes = scopes[:1]
	}
	var access []*token.ResourceActions
	for _, scope := range scopes {
		parts := strings.Split(scope, ":")
		if len(parts) != 3 {
			writeError(w, http.StatusBadRequest, "UNSUPPORTED")
			return
		}
		grant := &token.ResourceActions{Type: parts[0], Name: parts[1], Actions: strings.Split(parts[2], ",")}
		repo := s.store.Repo(grant.Name)
		switch {
		case valid:
			access = append(access, grant)
		case repo.exists() && !repo.isPrivate():
			grant.Actions = []string{"pull"}
			access = append(access, grant)
		case s.options.Auth == GHCR && repo.exists():
			writeError(w, http.StatusUnauthorized, "UNAUTHORIZED")
			return
		case s.options.Auth == GHCR:
			writeError(w, http.StatusForbidden, "DENIED")
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"token": %q, "access_token": %[1]q, "expires_in": %.0f}`, s.issue(valid, access), tokenLife.Seconds())
}

// credentials reads a token request's Basic header or OAuth2 form.
func credentials(req *http.Request) (offered, valid bool) {
	switch req.FormValue("grant_type") {
	case "password":
		return true, req.FormValue("username") == User && req.FormValue("password") == Password
	case "refresh_token":
		return true, req.FormValue("refresh_token") == IdentityToken
	}
	user, password, offered := req.BasicAuth()
	return offered, user == User && password == Password
}

func (s *tokenService) issue(loggedIn bool, access []*token.ResourceActions) string {
	now := time.Now()
	claims := token.ClaimSet{
		Issuer: service, Audience: token.AudienceList{service}, JWTID: rand.Text(), Access: access,
		IssuedAt: now.Unix(), NotBefore: now.Unix(), Expiration: now.Add(tokenLife).Unix(),
	}
	if loggedIn {
		claims.Subject = User
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(marshal(map[string]string{"typ": "JWT", "alg": "EdDSA", "kid": service})) + "." + encode(marshal(claims))
	jwt := signed + "." + encode(ed25519.Sign(s.key, []byte(signed)))
	s.live.Store(jwt, loggedIn)
	return jwt
}

// lookUp reports whether the request bears a live token, and one of the account's.
func (s *tokenService) lookUp(req *http.Request) (live, loggedIn bool) {
	value, live := s.live.Load(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "))
	return live, value == true
}
