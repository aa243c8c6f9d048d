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
func (t *Transport) follow(first *http.Request, vet vetting, timeout time.Duration) (*http.Response, error) {
	req := first
	for range maxRedirects {
		resp, err := t.exchange(req, vet, timeout)
		if err != nil {
			return nil, err
		}
		if isRefusal(resp) && !sameHost(first.URL, req.URL) {
			discard(resp)
			return t.refusedElsewhere(first, req, resp)
		}
		if !isRedirect(resp.StatusCode) {
			return resp, nil
		}
		discard(resp)
		if req, err = redirected(req, resp); err != nil {
			return nil, err
		}
		if leavesReferrersAPI(first.URL, req.URL) {
			return answer(http.StatusNotFound, ""), nil
		}
	}
	return nil, faultf("%s redirects in a loop", first.URL.Host).final("Check the registry's and the proxy's configuration.")
}

// leavesReferrersAPI reports whether a request for referrers is sent to something else.
// GHCR has no such API, and redirects to a web page, which may itself answer 429:
// https://github.com/artifacthub/hub/issues/4785
func leavesReferrersAPI(from, to *url.URL) bool {
	asked, _ := parseRoute(from)
	given, _ := parseRoute(to)
	return asked.kind == "referrers" && given.kind != "referrers"
}

// sameHost reports whether two URLs name one server, with or without a default port.
func sameHost(a, b *url.URL) bool {
	name := func(u *url.URL) string { return apiHost(strings.TrimSuffix(strings.TrimSuffix(u.Host, ":443"), ":80")) }
	return strings.EqualFold(name(a), name(b))
}

// refusedElsewhere handles a refusal by the target of a redirect. Another
// registry is asked for a token of its own. Blob storage has no say on who may
// pull: its signed URL has expired, and the next attempt gets a new one.
func (t *Transport) refusedElsewhere(first, req *http.Request, resp *http.Response) (*http.Response, error) {
	if first.URL.Path == pingPath && first.Header.Get("Authorization") == "" {
		return answer(http.StatusOK, "{}"), nil // the host itself asks for no login
	}
	_, isAPI := parseRoute(req.URL)
	if isAPI && parseChallenge(resp).realm != "" && !forwarded.in(first.Context()) {
		resp, err := t.registry(req.WithContext(forwarded.on(req.Context())), false)
		if err == nil {
			resp.Header.Del("WWW-Authenticate") // it is not the first host's challenge
		}
		return resp, err
	}
	if req.Method == http.MethodHead {
		return resp, nil // GET is tried next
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
	safeScheme := to.Scheme == req.URL.Scheme || to.Scheme == "https"
	same := sameHost(req.URL, to) && safeScheme
	// A form holds a refresh token, which must stay with the host it was meant for.
	isForm := req.Header.Get("Content-Type") == formType
	leaksToken := isForm && !same
	if !rewindable(req) || leaksToken {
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
	toLoopback := isLoopback(to.Host) && !isLoopback(from.Host)
	local := addr.IsLinkLocalUnicast() || addr.IsUnspecified() || toLoopback
	web := to.Scheme == "https" || to.Scheme == "http"
	toOtherLocalHost := local && to.Host != from.Host
	if !web || toOtherLocalHost {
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
