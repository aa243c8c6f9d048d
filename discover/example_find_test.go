package discover_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/archcheck/archcheck/discover"
)

func ExampleFind() {
	manifest := `apiVersion: v1
kind: Pod
metadata: {name: operator}
spec:
  containers:
    - name: manager
      image: ghcr.io/acme/operator:1.4.0
      args: [--db-image=postgres:17, --cache=redis:6379]
`
	result, err := discover.Find(context.Background(), []string{"-"}, discover.Options{Stdin: strings.NewReader(manifest)})
	if err != nil {
		log.Fatal(err)
	}
	for _, ref := range result.References {
		fmt.Println(ref.Origin.Line, ref.Origin.Via, ref.Image)
	}
	// Output:
	// 7 container ghcr.io/acme/operator:1.4.0
	// 8 indirect docker.io/library/postgres:17
}
