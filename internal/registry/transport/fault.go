package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Fault is a failure that says nothing about the content that was asked for.
type Fault struct {
	Cause string
	// Advice says what the user can do, if more than trying again.
	Advice string

	err       error
	permanent bool          // another attempt would end alike
	throttled bool          // the server asked for fewer requests
	token     bool          // it was the token service that failed
	wait      time.Duration // Retry-After
	progress  int64         // how many requests the server had fulfilled by then
}

func (f *Fault) Error() string { return f.Cause }

// Permanent reports whether another attempt would end alike, or enough were made.
func (f *Fault) Permanent() bool { return f.permanent }

func (f *Fault) stalled() bool { return errors.Is(f.err, errStalled) }

func faultf(format string, args ...any) *Fault { return &Fault{Cause: fmt.Sprintf(format, args...)} }

func (f *Fault) final(advice string) *Fault {
	f.permanent, f.Advice = true, advice
	return f
}

const (
	quotaAdvice     = "Log in to the registry for a larger quota, use a mirror with --rewrite, or run again once the quota returns."
	obstacleAdvice  = "Check whether a proxy, a firewall or a sign-in portal is in the way."
	proxyAdvice     = "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
	plainHTTPAdvice = "Allow HTTP with --plain-http."
	proxyLogin      = "Put the proxy's credentials in HTTPS_PROXY and HTTP_PROXY."
)

// tunnelRefusal is a proxy's answer to CONNECT.
type tunnelRefusal int

func (r tunnelRefusal) Error() string { return statusText(int(r)) }

func vetTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return tunnelRefusal(resp.StatusCode)
	}
	return nil
}

// networkFault describes a request that got no answer.
func networkFault(host string, err error) *Fault {
	var (
		certificate *tls.CertificateVerificationError
		record      tls.RecordHeaderError
		dns         *net.DNSError
		op          *net.OpError
		tunnel      tunnelRefusal
	)
	f := faultf("the connection to %s failed: %v", host, err)
	switch {
	case errors.As(err, &op) && op.Op == "proxyconnect":
		f = faultf("the proxy for %s cannot be reached: %v", host, op.Err)
		f.Advice = proxyAdvice
	case errors.As(err, &tunnel):
		f = faultf("the proxy answered %v when asked for %s", tunnel, host)
		f.Advice = proxyAdvice
		if tunnel == http.StatusProxyAuthRequired {
			f = f.final(proxyLogin)
		}
	case errors.As(err, &certificate):
		f = faultf("the TLS certificate of %s is not trusted: %v", host, certificate.Err).
			final("Give the registry's CA with --ca-file, or skip the verification with --insecure.")
	case isTLSAlert(err) && errors.As(err, &op):
		f = faultf("%s refused the TLS connection: %v", host, op.Err)
		f.Advice = fmt.Sprintf("If it wants a client certificate, put client.cert and client.key in ~/.config/containers/certs.d/%s.", host)
	case errors.As(err, &record):
		f = faultf("%s does not speak HTTPS", host).final(plainHTTPAdvice)
	case errors.As(err, &dns) && dns.IsNotFound:
		f = faultf("the host %s does not exist in DNS", dns.Name).final("Check the registry's name, and this machine's DNS.")
	case errors.As(err, &op):
		// The rest of the message holds a port that differs on every run.
		f = faultf("the connection to %s failed: %v", host, op.Err)
	}
	f.err = err
	return f
}

// isTLSAlert reports whether the server ended a TLS connection with an alert, for
// which crypto/tls exports no type.
func isTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// statusFault returns the fault that a response stands for, or nil.
func statusFault(host string, resp *http.Response) *Fault {
	status := resp.StatusCode
	f := faultf("%s answered %s", host, statusText(status))
	switch {
	case status == http.StatusTooManyRequests:
		f.throttled, f.wait, f.Advice = true, retryAfter(resp.Header), quotaAdvice
		f.Cause = fmt.Sprintf("%s is rate-limiting this client (429)", host)
		// Docker Hub's quota lasts hours, and comes with no Retry-After.
		if left, window, ok := parseQuota(resp.Header); ok && left == 0 && f.wait == 0 && window > longestWait {
			f.Cause, f.permanent = fmt.Sprintf("the pull quota at %s is used up (429)", host), true
		}
	case status == http.StatusProxyAuthRequired:
		f = f.final(proxyLogin)
	case status == http.StatusNotImplemented:
		return nil
	case status >= 500 || status == http.StatusRequestTimeout || status == 499:
		f.wait = retryAfter(resp.Header)
	default:
		return nil
	}
	return f
}

// parseQuota reads Docker Hub's count of pulls, such as "76;w=21600":
// https://docs.docker.com/docker-hub/usage/pulls/
func parseQuota(header http.Header) (left int, window time.Duration, ok bool) {
	count, period, ok := strings.Cut(header.Get("Ratelimit-Remaining"), ";w=")
	if !ok {
		return 0, 0, false
	}
	left, err := strconv.Atoi(count)
	seconds, _ := strconv.Atoi(period)
	return left, time.Duration(seconds) * time.Second, err == nil
}

// statusText does not use the server's own words, which could be anything.
func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

func retryAfter(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	if date, err := http.ParseTime(value); err == nil {
		// The date is on the server's clock.
		now, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		return max(date.Sub(now), 0)
	}
	return 0
}
