package gate_test

import (
	"strings"
	"testing"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/publish"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The images that were verified are those of the chart as it was read.
func TestPromoteRefusesAChartThatWasPushedAgain(t *testing.T) {
	reg := registry.New(t, registry.Options{Auth: registry.Open})
	sound := reg.Repo("vendor/app").Release("1", "linux/amd64", "linux/arm64")
	stage := func(image string) {
		reg.Repo("ci/chart").Chart("1.0.0", []registry.File{
			{Path: "Chart.yaml", Data: []byte("{apiVersion: v2, name: chart, version: 1.0.0}")},
			{Path: "templates/pod.yaml", Data: []byte("{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: '" + image + "'}]}}")},
		})
	}
	stage(sound)
	staging := must(inspect.NewClient(inspect.Options{Rewrites: map[string]string{reg.Host + "/acme": reg.Host + "/ci"}}))
	defer staging.Close()
	released := must(inspect.NewClient(inspect.Options{}))
	defer released.Close()
	g := must(gate.Open(t.Context(), []string{"oci://" + reg.Host + "/acme/chart:1.0.0"}, gate.Options{Client: staging}))
	publisher, opts := must(publish.New(released, publish.Options{})), gate.PromoteOptions{Released: released, DryRun: true}
	if p := must(g.Promote(t.Context(), publisher, opts)); len(p.Changes) != 1 {
		t.Fatalf("got %+v", p.Report)
	}
	stage(reg.Host + "/vendor/absent:1")
	if _, err := g.Promote(t.Context(), publisher, opts); err == nil || !strings.Contains(err.Error(), "changed in staging") {
		t.Errorf("got %v", err)
	}
}
