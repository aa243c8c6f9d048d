package verify_test

import (
	"slices"
	"testing"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

func TestOptions(t *testing.T) {
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	// A placeholder is judged without the network.
	found := &discover.Result{References: []discover.Reference{{Image: "docker.io/library/controller:latest"}}}
	for _, opts := range []verify.Options{
		{},
		{Client: client, Visibility: "Public"},
		{Client: client, FailOn: "warn"},
		{Client: client, Platforms: []report.Platform{"linux/amr64"}},
	} {
		if _, err := verify.Run(t.Context(), found, opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
		if _, err := verify.Diagnose(t.Context(), nil, opts); err == nil {
			t.Errorf("Diagnose accepted %+v", opts)
		}
	}
	got, err := verify.Run(t.Context(), found, verify.Options{Client: client, Platforms: []report.Platform{"aarch64", "linux/arm64/v8"}})
	if err != nil || !slices.Equal(got.Images[0].Required, []report.Platform{"linux/arm64"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
