package verify_test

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

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

func ExampleRun() {
	// A registry in memory stands in for a real one.
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	app := server.Listener.Addr().String() + "/acme/app"
	push(app+":1.0", "arm64")

	ctx := context.Background()
	client, err := inspect.NewClient(inspect.Options{})
	check(err)
	defer client.Close()
	found, err := discover.Find(ctx, []string{app + ":1.0"}, discover.Options{})
	check(err)
	result, err := verify.Run(ctx, found, verify.Options{Client: client, Platforms: []report.Platform{"linux/amd64", "linux/arm64"}})
	check(err)

	fmt.Println(result.Result)
	for _, f := range result.Findings {
		fmt.Println(f.Check, f.Platform)
	}
	// Output:
	// fail
	// platform-missing linux/amd64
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
