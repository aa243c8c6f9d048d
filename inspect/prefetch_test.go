package inspect_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/registry/transport"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func TestSecondRunAsksForEverythingAtOnce(t *testing.T) {
	for _, variable := range testregistry.Environ(t.TempDir()) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	synctest.Test(t, func(t *testing.T) {
		const latency = time.Second
		reg := testregistry.New(t, testregistry.Options{InMemory: true, Latency: latency})
		name, cache := reg.Repo("app").Release("1"), t.TempDir()
		for run, want := range []time.Duration{5, 2} {
			client, err := inspect.NewClient(inspect.Options{CacheDir: cache})
			if err != nil {
				t.Fatal(err)
			}
			reg.ClearLog()
			start := time.Now()
			image := client.Image(transport.WithDialer(t.Context(), testregistry.Dial), name, nil)
			trips, requests := time.Since(start)/latency, len(reg.Requests())
			if image.Err != nil || len(image.Platforms()) != 2 || trips != want || requests != 7 {
				t.Errorf("run %d: %d round trips and %d requests gave %v, %v", run+1, trips, requests, image.Platforms(), image.Err)
			}
			client.Close()
		}
	})
}
