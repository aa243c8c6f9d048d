package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/kube/owner"
	"github.com/archcheck/archcheck/report"
)

const (
	pageSize       = 500 // as kubectl
	attempts       = 4
	requestTimeout = time.Minute // the API server's own limit for a list
)

// Options choose a cluster as kubectl's flags of the same names do.
type Options struct {
	Kubeconfig, Context, Namespace string
	AllNamespaces                  bool
}

// Client lists a cluster's nodes and pods. It sends nothing but GET.
type Client struct {
	// Namespace is the one whose pods are read, or empty for all.
	Namespace string
	server    *url.URL
	http      *http.Client
}

// NewClient reads the kubeconfig, or inside a pod its service account. It does
// not contact the cluster.
func NewClient(opts Options) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.Kubeconfig
	rules.MigrationRules = nil // they would write to the user's home
	rules.WarnIfAllMissing = false
	overrides := &clientcmd.ConfigOverrides{CurrentContext: opts.Context}
	overrides.Context.Namespace = opts.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a cluster: give --kubeconfig and --context, or a dump made with kubectl get nodes,pods -A -o yaml")
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.UserAgent, config.Timeout = "archcheck", requestTimeout
	c := &Client{}
	if !opts.AllNamespaces {
		if c.Namespace, _, err = loader.Namespace(); err != nil {
			return nil, fmt.Errorf("kubeconfig: %w", err)
		}
		if len(validation.IsDNS1123Label(c.Namespace)) > 0 {
			return nil, fmt.Errorf("%q is not a valid namespace", c.Namespace)
		}
	}
	if c.server, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	if c.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	// The transport adds credentials to every request, wherever it goes.
	c.http = &http.Client{Transport: c.http.Transport, Timeout: c.http.Timeout, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
	return c, nil
}

// Error says that the API server did not list something.
type Error struct {
	Server, Resource string
	// Status is the HTTP status, or 0 if there was no answer.
	Status int
	Err    error
}

func (e *Error) Error() string {
	return fmt.Sprintf("cannot list %s at %s: %s", e.Resource, e.Server, strings.Join(strings.Fields(e.Err.Error()), " "))
}

func (e *Error) Unwrap() error { return e.Err }

// Remedy says what to try.
func (e *Error) Remedy() string {
	switch e.Status {
	case http.StatusUnauthorized:
		return "The API server did not accept the kubeconfig's credentials. Log in again, or choose others with --context."
	case http.StatusForbidden:
		return "Ask for the right to list pods and nodes, which is all that archcheck needs, or choose a namespace of yours with -n."
	}
	return "Check that --context names the right cluster, that it is up and that kubectl can log in to it, or diagnose a dump made where it can be reached:\n  kubectl get nodes,pods -A -o yaml"
}

// Read lists the pods and the nodes. Its error is an [*Error]. Many users may
// not list nodes, and a refusal of those alone is a note.
func (c *Client) Read(ctx context.Context) (*Snapshot, error) {
	path := "pods"
	if c.Namespace != "" {
		path = "namespaces/" + c.Namespace + "/pods"
	}
	pods, fault := list(ctx, c, path, trim)
	if fault != nil {
		return nil, fault
	}
	snapshot := &Snapshot{}
	for i := range pods {
		origin := report.Origin{Namespace: pods[i].Namespace}
		origin.Kind, origin.Name = owner.Index(nil).Of("Pod", &pods[i].ObjectMeta)
		snapshot.Pods = append(snapshot.Pods, Pod{Object: &pods[i], Origin: origin})
	}
	snapshot.Nodes, fault = list(ctx, c, "nodes", func(node *corev1.Node) { node.ManagedFields, node.Status.Images = nil, nil })
	if fault != nil && fault.Status != http.StatusForbidden {
		return nil, fault
	} else if fault != nil {
		snapshot.Notes = append(snapshot.Notes, fault.Error())
	}
	return snapshot, nil
}

type page[T any] struct {
	Kind     string          `json:"kind"`
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// list reads every page of a collection, and trims each item before it is kept.
func list[T any](ctx context.Context, c *Client, path string, trim func(*T)) ([]T, *Error) {
	var items []T
	fail := func(status int, err error) ([]T, *Error) {
		server := *c.server
		server.User = nil
		return nil, &Error{Server: server.String(), Resource: path[strings.LastIndex(path, "/")+1:], Status: status, Err: err}
	}
	for token, restarts := "", 0; ; {
		status, body, err := c.get(ctx, path, token)
		if status == http.StatusGone && token != "" && restarts < 2 {
			// The version that the earlier pages came from has been compacted.
			items, token, restarts = nil, "", restarts+1
			continue
		} else if err != nil {
			return fail(status, err)
		}
		var p page[T]
		err = json.Unmarshal(body, &p)
		isList := p.Items != nil || strings.HasSuffix(p.Kind, "List")
		if err != nil || !isList {
			return fail(status, errors.New("the answer is not a Kubernetes list"))
		}
		for i := range p.Items {
			trim(&p.Items[i])
		}
		items = append(items, p.Items...)
		switch p.Metadata.Continue {
		case "":
			return items, nil
		case token:
			return fail(status, errors.New("it gives the same page again and again"))
		}
		token = p.Metadata.Continue
	}
}

// get reads one page, and tries again while the server is busy.
func (c *Client) get(ctx context.Context, path, token string) (status int, body []byte, err error) {
	target := c.server.JoinPath("api/v1", path)
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	if token != "" {
		query.Set("continue", token)
	}
	target.RawQuery = query.Encode()
	for attempt := 1; ; attempt++ {
		status, header, body, err := c.send(ctx, target.String())
		if err != nil {
			return 0, nil, err
		}
		if status == http.StatusOK {
			return status, body, nil
		}
		retryable := status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
		if attempt == attempts || !retryable {
			var said metav1.Status
			_ = json.Unmarshal(body, &said) // a proxy's page leaves it empty
			return status, nil, fmt.Errorf("%s (HTTP %d)", cmp.Or(said.Message, http.StatusText(status)), status)
		}
		seconds, _ := strconv.Atoi(header.Get("Retry-After"))
		select {
		case <-time.After(max(time.Duration(min(seconds, 30))*time.Second, 100*time.Millisecond<<attempt)):
		case <-ctx.Done():
			return 0, nil, context.Cause(ctx)
		}
	}
}

func (c *Client) send(ctx context.Context, target string) (int, http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return 0, nil, nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := c.do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, nil, wrapped.Err // the caller names the server
	} else if err != nil {
		return 0, nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, document.MaxSize+1))
	if len(body) > document.MaxSize {
		err = fmt.Errorf("a page is larger than the limit of %d MiB", document.MaxSize>>20)
	}
	return response.StatusCode, response.Header, body, err
}

// do ends with the request's context, which a credential plugin does not heed.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	type result struct {
		response *http.Response
		err      error
	}
	done := make(chan result, 1)
	go func() {
		response, err := c.http.Do(request) //nolint:bodyclose // the caller closes it, or else the context's end does
		done <- result{response, err}
	}()
	select {
	case r := <-done:
		return r.response, r.err
	case <-request.Context().Done():
		return nil, context.Cause(request.Context())
	}
}
