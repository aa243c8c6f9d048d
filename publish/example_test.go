package publish_test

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

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/publish"
)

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
	publisher, err := publish.New(client, publish.Options{})
	check(err)

	plan, err := publisher.Assemble(ctx, []string{app + ":1.0-amd64"}, []string{app + ":1.0"})
	check(err)
	change := &plan.Changes[0]
	fmt.Println(change.Action, change.Status)
	for _, entry := range change.After.Entries {
		fmt.Println(entry.Platform)
	}

	check(publisher.Apply(ctx, plan))
	fmt.Println(change.Action, change.Status)
	// Output:
	// move planned
	// linux/amd64
	// linux/arm64
	// move done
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
