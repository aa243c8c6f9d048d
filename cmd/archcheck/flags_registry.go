package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/print/terminal"
)

// defaultTimeout is for runs that read only manifests. Reading layers and
// writing take as long as they take.
const defaultTimeout = 5 * time.Minute

// registryFlags say how registries are reached.
type registryFlags struct {
	opts     inspect.Options
	rewrites []string
	timeout  time.Duration
	noCache  bool
	verbose  bool
}

func (f *registryFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.rewrites, "rewrite", nil, "ask for names that start with `FROM=TO` at TO instead, as in ghcr.io/acme=staging.example/acme (repeatable)")
	flags.BoolVar(&f.opts.PlainHTTP, "plain-http", false, "allow HTTP for registries that do not speak HTTPS")
	flags.BoolVar(&f.opts.Insecure, "insecure", false, "do not verify TLS certificates")
	flags.StringVar(&f.opts.CAFile, "ca-file", "", "trust the CA certificates in this PEM `FILE` too")
	flags.DurationVar(&f.timeout, "timeout", 0, "limit for the whole run; 0 is none (default 5m, but none for writes and --deep)")
	flags.IntVar(&f.opts.Concurrency, "concurrency", 0, "most requests in flight to one registry (default 64, growing to 256 while it keeps up)")
	flags.BoolVar(&f.noCache, "no-cache", false, "neither read nor write the cache")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log each request to standard error")
}

// client returns the run's registry client, which the caller closes.
func (f *registryFlags) client(cmd *cobra.Command) (*inspect.Client, error) {
	opts := f.opts
	if opts.Concurrency < 1 && cmd.Flags().Changed("concurrency") {
		return nil, errors.New("--concurrency must be at least 1")
	}
	if f.timeout < 0 {
		return nil, errors.New("--timeout cannot be negative")
	}
	opts.Rewrites = map[string]string{}
	for _, rule := range f.rewrites {
		from, to, ok := strings.Cut(rule, "=")
		if !ok || from == "" || to == "" {
			return nil, fmt.Errorf("--rewrite %q is not FROM=TO, such as ghcr.io/acme=staging.example:5000/acme", rule)
		}
		opts.Rewrites[from] = to
	}
	opts.CacheDir = f.cacheDir()
	if f.verbose {
		opts.Log = terminal.CleanWriter(cmd.ErrOrStderr())
	}
	return inspect.NewClient(opts)
}

// carried returns the flags that a suggested command needs to reach the same registries.
func (f *registryFlags) carried() (words []string) {
	if f.opts.PlainHTTP {
		words = append(words, "--plain-http")
	}
	if f.opts.Insecure {
		words = append(words, "--insecure")
	}
	if file := f.opts.CAFile; file != "" {
		words = append(words, "--ca-file", file)
	}
	return words
}

// cacheDir returns "" if there is to be no cache, or no place for one.
func (f *registryFlags) cacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil || f.noCache {
		return ""
	}
	return filepath.Join(dir, "archcheck")
}

// context returns the run's context, limited by --timeout or else by fallback,
// where 0 is no limit.
func (f *registryFlags) context(cmd *cobra.Command, fallback time.Duration) (context.Context, context.CancelFunc) {
	limit := fallback
	if cmd.Flags().Changed("timeout") {
		limit = f.timeout
	}
	if limit == 0 {
		return context.WithCancel(cmd.Context())
	}
	return context.WithTimeoutCause(cmd.Context(), limit, stopped{fmt.Sprintf("the run timed out after %s", limit), context.DeadlineExceeded})
}
