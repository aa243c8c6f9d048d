package inspect_test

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
)

func ExampleClient_Image() {
	// A registry in memory stands in for a real one.
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	app := server.Listener.Addr().String() + "/acme/app"
	push(app+":1.0", "arm64")

	ctx := context.Background()
	client, err := inspect.NewClient(inspect.Options{})
	check(err)
	defer client.Close()
	image := client.Image(ctx, app+":1.0", nil)
	fmt.Println(image.Err, image.Visibility, image.Platforms())
	fmt.Println("an ARMv9 node runs", image.Select("linux/arm64/v9").Platform)
	// Output:
	// <nil> public [linux/arm64]
	// an ARMv9 node runs linux/arm64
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
