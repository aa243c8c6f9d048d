package glob

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, globs := range map[string]struct{ yes, no string }{
		"ghcr.io/acme/team/app:1.2" + digest: {
			yes: "** ghcr.io/** ghcr.io/ac** GHCR.io/acme/*/app **/app **/app:1.* ghcr.io/acme/team/{app,web} ghcr.io/acme/team/app" + digest,
			no:  "* ghcr.io ghcr.io/acme/* app acme/** **/app:1 docker.io/**",
		},
		"docker.io/library/nginx:1.27": {
			yes: "nginx nginx:1.27 ngin* library/nginx docker.io/nginx docker.io/library/* index.docker.io/library/nginx docker.io/**",
			no:  "* */nginx docker.io/* nginx:1 nginx/* quay.io/nginx",
		},
		"docker.io/bitnami/redis:7": {yes: "bitnami/* bitnami/redis:7 registry-1.docker.io/bitnami/**", no: "redis bitnami docker.io/redis"},
		"localhost:5000/app:1":      {yes: "localhost:5000/app localhost:*/app", no: "localhost/app"},
	} {
		for _, glob := range strings.Fields(globs.yes) {
			if !Match(glob, image) || Check(glob) != nil {
				t.Errorf("%s should match %s", glob, image)
			}
		}
		for _, glob := range strings.Fields(globs.no) {
			if Match(glob, image) {
				t.Errorf("%s should not match %s", glob, image)
			}
		}
	}
}
