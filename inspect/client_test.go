package inspect_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

// keychain has logins by repository.
type keychain map[string]authn.Authenticator

func (k keychain) Resolve(resource authn.Resource) (authn.Authenticator, error) {
	if login, ok := k[resource.String()]; ok {
		return login, nil
	}
	return authn.Anonymous, nil
}

func TestKeychainGivesTheLogins(t *testing.T) {
	reg := testregistry.New(t, testregistry.Options{})
	ours, theirs := reg.Repo("ours").Private().Release("1"), reg.Repo("theirs").Private().Release("1")
	client, err := inspect.NewClient(inspect.Options{Keychain: keychain{
		reg.Host + "/ours": &authn.Basic{Username: testregistry.User, Password: testregistry.Password},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if image := client.Image(t.Context(), ours, nil); image.Err != nil || image.Visibility != report.Private {
		t.Errorf("with a login: %s, %v", image.Visibility, image.Err)
	}
	if image := client.Image(t.Context(), theirs, nil); !errors.Is(image.Err, fs.ErrPermission) {
		t.Errorf("without one: %v", image.Err)
	}
}
