package inspect_test

import (
	"context"
	"fmt"
	"log"

	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func ExampleClient_Image() {
	// A registry on loopback stands in for a real one.
	reg, err := testregistry.Start(testregistry.Options{})
	if err != nil {
		log.Fatal(err)
	}
	name := reg.Repo("acme/app").Release("1.0", "linux/amd64", "linux/arm/v6")

	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer reg.Close()
	defer client.Close()

	image := client.Image(context.Background(), name, nil)
	fmt.Println(image.Err, image.Visibility, image.Platforms())
	fmt.Println("an ARMv7 node runs", image.Select("linux/arm/v7").Platform)
	// Output:
	// <nil> public [linux/amd64 linux/arm/v6]
	// an ARMv7 node runs linux/arm/v6
}
