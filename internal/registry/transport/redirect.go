package transport

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const maxRedirects = 10

// follow makes one attempt at a request, through its redirects.
func (t *Transport) follow(first *http.Request, vet vetting, patience time.Duration) (*http.Response, error) {
	req := first
	for range maxRedirects {
		resp, err := t.exchange(req, vet, patience)
		if err != nil {
			return nil, err
		}
		elsewhere := req.URL.Host != first.URL.Host
		switch status := resp.StatusCode; {
		case isRedirect(status):
			discard(resp)
			if req, err = redirected(req, resp); err != nil {
				return nil, err
			}
		case req.Method == http.MethodHead && (status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented ||
			elsewhere && status == http.StatusForbidden):
			// A signed URL may be good for GET only.
			discard(resp)
			req = req.Clone(req.Context())
			req.Method = http.MethodGet
		case elsewhere && isRefusal(resp):
			discard(resp)
			return t.refusedElsewhere(first, req, resp)
		default:
			if req.Method != first.Method {
				discard(resp)
				resp.Body = http.NoBody
			}
			return resp, nil
		}
	}
	return nil, faultf("%s redirects in a loop", first.URL.Host).final("Check the registry's and the proxy's configuration.")
}

// refusedElsewhere handles a refusal by the target of a redirect. Another
// registry is asked for a token of its own. Blob storage has no say on who may
// pull: its signed URL has expired, and the next attempt gets a new one.
func (t *Transport) refusedElsewhere(first, req *http.Request, resp *http.Response) (*http.Response, error) {
	if first.URL.Path == pingPath && first.Header.Get("Authorization") == "" {
		return answer(http.StatusOK, "{}"), nil // the host itself asks for no login
	}
	_, isAPI := parseRoute(req.URL)
	if isAPI && parseChallenge(resp).realm != "" && first.Context().Value(forwardedKey{}) == nil {
		resp, err := t.registry(req.WithContext(forwarded(req.Context())), false)
		if err == nil {
			resp.Header.Del("WWW-Authenticate") // it is not the first host's challenge
		}
		return resp, err
	}
	return nil, faultf("%s redirected to %s, which answered %s", first.URL.Host, req.URL.Host, statusText(resp.StatusCode))
}

func isRedirect(status int) bool {
	return status/100 == 3 && status != http.StatusNotModified
}

func redirected(req *http.Request, resp *http.Response) (*http.Request, error) {
	location := resp.Header.Get("Location")
	to, err := req.URL.Parse(location)
	if err != nil || location == "" {
		return nil, faultf("%s sent a redirect with no usable location", req.URL.Host)
	}
	if err := mayLead(req.URL, to); err != nil {
		return nil, err
	}
	same := to.Host == req.URL.Host && (to.Scheme == req.URL.Scheme || to.Scheme == "https")
	// A form holds a refresh token, which must stay with the host it was meant for.
	isForm := req.Header.Get("Content-Type") == formType
	if !replayable(req) || isForm && !same {
		return nil, faultf("%s redirected a %s request, which cannot be sent again", req.URL.Host, req.Method).
			final("Use the address of the registry that it redirects to.")
	}
	next := req.Clone(req.Context())
	next.URL, next.Host, next.Response = to, "", resp
	if !same {
		next.Header.Del("Authorization")
	}
	return next, nil
}

// mayLead keeps a registry, which a chart can name freely, from steering
// requests at this machine or its cloud metadata service.
func mayLead(from, to *url.URL) error {
	addr, _ := netip.ParseAddr(to.Hostname())
	addr = addr.Unmap()
	local := addr.IsLinkLocalUnicast() || addr.IsUnspecified() || isLoopback(to.Host) && !isLoopback(from.Host)
	if to.Scheme != "https" && to.Scheme != "http" || local && to.Host != from.Host {
		return faultf("%s points to %s://%s, which is not followed", from.Host, to.Scheme, to.Host).
			final("Check the registry's external address in its configuration.")
	}
	return nil
}

func isLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	addr, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return addr.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
