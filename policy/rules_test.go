package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/archcheck/archcheck/report"
)

func TestRegistries(t *testing.T) {
	for _, test := range []struct {
		prefix, image string
		want          bool
	}{
		{"ghcr.io/acme", "ghcr.io/acme/app:1", true},
		{"ghcr.io/acme", "ghcr.io/acme-old/app:1", false},
		{"ghcr.io", "ghcr.io.example.com/app:1", false},
		{"ghcr.io", "ghcr.io:444/app:1", false},
		{"ghcr.io", "docker.io/ghcr.io/app:1", false},
		{"registry:5000", "registry:5000/app:1", true},
		{"index.docker.io", "docker.io/library/nginx:1", true},
		{"docker.io/nginx", "docker.io/library/nginx:1", true},
		{"docker.io/nginx", "docker.io/library/redis:1", false},
		{"bitnami", "docker.io/bitnami/redis:7", true},
		{"bitnami", "ghcr.io/bitnami/redis:7", false},
	} {
		p, err := loadText(t, "registries: ['"+test.prefix+"']")
		if err != nil || p.For(test.image, time.Time{}).Allowed != test.want {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestLaterRulesWinAndExceptionsLapse(t *testing.T) {
	p, err := loadText(t, `images:
- {match: "**", platforms: [amd64], visibility: private}
- {match: app, platforms: [arm64], ignore: [not-found], reason: soon, until: 2027-03-01}`)
	if err != nil {
		t.Fatal(err)
	}
	midnight := time.Date(2027, 3, 2, 0, 0, 0, 0, time.UTC)
	need := p.For("docker.io/library/app:1", midnight.Add(-time.Second))
	if !slices.Equal(need.Platforms, []report.Platform{"linux/arm64"}) || need.Visibility != report.Private || need.Waived[report.NotFound] != "soon" {
		t.Errorf("on the last day: %+v", need)
	}
	if need = p.For("docker.io/library/app:1", midnight); len(need.Waived) != 0 || len(need.Lapsed) != 1 {
		t.Errorf("the day after: %+v", need)
	}
}
