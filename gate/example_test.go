package gate_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/publish"
)

// The tag 1.0 holds only the arm64 build, and 1.0-amd64 the other.
func Example() {
	// A registry in memory stands in for a real one.
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	app := server.Listener.Addr().String() + "/acme/app"
	push(app+":1.0", "arm64")
	push(app+":1.0-amd64", "amd64")

	ctx := context.Background()
	client, err := inspect.NewClient(inspect.Options{})
	check(err)
	defer client.Close()
	// A target may also be a chart, a folder or a file.
	g, err := gate.Open(ctx, []string{app + ":1.0"}, gate.Options{Client: client})
	check(err)
	r, err := g.Verify(ctx)
	check(err)
	fmt.Println(r.Result, r.Findings[0].Check, r.Findings[0].Platform)

	publisher, err := publish.New(client, publish.Options{})
	check(err)
	outcome, err := g.Fix(ctx, publisher, gate.FixOptions{Apply: true})
	check(err)
	fmt.Println(outcome.Result)
	// Output:
	// fail platform-missing linux/amd64
	// pass
}

// push publishes a small image for one architecture.
func push(reference, arch string) {
	image, err := random.Image(64, 1)
	check(err)
	config, err := image.ConfigFile()
	check(err)
	config.OS, config.Architecture = "linux", arch
	image, err = mutate.ConfigFile(image, config)
	check(err)
	tag, err := name.NewTag(reference)
	check(err)
	check(remote.Write(tag, image))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
