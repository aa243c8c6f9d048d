package transport

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ErrUploadElsewhere says that a registry wants an upload sent to another host,
// which oras does not do.
var ErrUploadElsewhere = errors.New("the registry hands uploads to another host")

// maxReferrersPage is as much of a page of referrers as oras reads.
const maxReferrersPage = 4 << 20

// ForOras brings the answers of base into the form that oras knows.
func ForOras(base http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		// The transport picks the scheme, so to oras every registry speaks HTTPS.
		for _, header := range []string{"Location", "Link"} {
			if value := resp.Header.Get(header); value != "" {
				resp.Header.Set(header, strings.Replace(value, "http://"+req.URL.Host+"/", "https://"+req.URL.Host+"/", 1))
			}
		}
		switch {
		case req.Method == http.MethodPost && resp.StatusCode == http.StatusAccepted:
			err = uploadsHere(req.URL, resp.Header.Get("Location"))
		case path.Base(path.Dir(req.URL.Path)) == "referrers":
			err = plainReferrers(resp)
		}
		if err != nil {
			discard(resp)
			return nil, err
		}
		return resp, nil
	})
}

func uploadsHere(from *url.URL, location string) error {
	to, err := from.Parse(location)
	if err == nil && strings.TrimSuffix(to.Host, ":443") != strings.TrimSuffix(from.Host, ":443") {
		return fmt.Errorf("%w, %s", ErrUploadElsewhere, to.Host)
	}
	return nil // oras reports a malformed one
}

// plainReferrers gives a list of referrers its exact media type, without which
// oras passes over it, and makes a 404 of every way to have no such API.
func plainReferrers(resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusOK:
		page, err := io.ReadAll(io.LimitReader(resp.Body, maxReferrersPage))
		discard(resp)
		resp.Body = io.NopCloser(bytes.NewReader(page))
		mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
		if list := (ocispec.Index{}); json.Unmarshal(page, &list) == nil && list.Manifests != nil {
			mediaType = ocispec.MediaTypeImageIndex
		}
		resp.Header.Set("Content-Type", mediaType)
		return err
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		resp.StatusCode = http.StatusNotFound
	}
	return nil
}
