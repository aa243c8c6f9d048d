package publish_test

import (
	"context"
	"fmt"

	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/publish"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	// A registry in which the tag 1.0 holds only the arm64 build.
	reg, err := testregistry.Start(testregistry.Options{Auth: testregistry.Open})
	check(err)
	defer reg.Close()
	app := reg.Repo("acme/app")
	app.Image(testregistry.Image{Tag: "1.0", Platform: "linux/arm64"})
	app.Image(testregistry.Image{Tag: "1.0-amd64", Platform: "linux/amd64"})

	ctx := context.Background()
	client, err := inspect.NewClient(inspect.Options{})
	check(err)
	defer client.Close()
	publisher, err := publish.New(client, publish.Options{})
	check(err)

	plan, err := publisher.Assemble(ctx, []string{app.Ref("1.0-amd64")}, []string{app.Ref("1.0")})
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
