package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Referrer attaches an artifact of one layer to subject. Where the registry has
// no referrers API it is listed under the fallback tag, as a client would do.
func (r *Repo) Referrer(subject Descriptor, artifactType string, content []byte) Descriptor {
	referrer := r.Manifest("", v1.Manifest{
		Versioned: schema2, MediaType: v1.MediaTypeImageManifest, ArtifactType: artifactType,
		Config:  r.Blob(v1.MediaTypeEmptyJSON, []byte("{}")),
		Layers:  []Descriptor{r.Blob(artifactType, content)},
		Subject: &Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size},
	})
	if !r.store.referrersAPI {
		digest := subject.Digest.String()
		r.put(strings.Replace(digest, ":", "-", 1), v1.MediaTypeImageIndex, r.referrers(digest))
	}
	return referrer
}

// Referrers returns the stored manifests whose subject is digest, whether or
// not a fallback tag lists them.
func (r *Repo) Referrers(digest string) []Descriptor {
	found := []Descriptor{}
	for _, hex := range r.list("_manifests/revisions/sha256") {
		body := r.Content("sha256:" + hex)
		var m v1.Manifest
		if json.Unmarshal(body, &m) != nil || m.Subject == nil || m.Subject.Digest.String() != digest {
			continue
		}
		referrer := describe(m.MediaType, body)
		referrer.ArtifactType, referrer.Annotations = cmp.Or(m.ArtifactType, m.Config.MediaType), m.Annotations
		found = append(found, referrer)
	}
	return found
}

func (r *Repo) referrers(digest string) []byte {
	return marshal(v1.Index{Versioned: schema2, MediaType: v1.MediaTypeImageIndex, Manifests: r.Referrers(digest)})
}

// putReferrer passes a manifest on to distribution, and adds the header that
// tells a client to keep no fallback tag.
func (r *Registry) putReferrer(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		writeError(w, http.StatusBadRequest, "MANIFEST_INVALID")
		return
	}
	var m v1.Manifest
	if json.Unmarshal(body, &m) == nil && m.Subject != nil {
		w.Header().Set("OCI-Subject", m.Subject.Digest.String())
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	r.app.ServeHTTP(w, req)
}
