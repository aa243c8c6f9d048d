package verify_test

import (
	"context"
	"fmt"
	"log"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

func ExampleRun() {
	// A registry on loopback stands in for a real one.
	reg, err := testregistry.Start(testregistry.Options{})
	if err != nil {
		log.Fatal(err)
	}
	image := reg.Repo("acme/app").Release("1.0", "linux/arm64")

	ctx := context.Background()
	found, err := discover.Find(ctx, []string{image}, discover.Options{})
	if err != nil {
		log.Fatal(err)
	}
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := verify.Run(ctx, found, verify.Options{Client: client, Platforms: []report.Platform{"linux/amd64", "linux/arm64"}})
	if err != nil {
		log.Fatal(err)
	}
	client.Close()
	reg.Close()

	fmt.Println(result.Result)
	for _, f := range result.Findings {
		fmt.Println(f.Check, f.Platform)
	}
	// Output:
	// fail
	// platform-missing linux/amd64
}
