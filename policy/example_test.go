package policy_test

import (
	"fmt"
	"log"
	"time"

	"github.com/archcheck/archcheck/policy"
)

func Example() {
	p, err := policy.Load("testdata/v1/policy.yaml")
	if err != nil {
		log.Fatal(err)
	}
	need := p.For("ghcr.io/acme/enterprise-api:2.1", time.Now())
	fmt.Println(need.Platforms, need.Visibility, need.Allowed)
	// Output: [linux/amd64] private true
}
