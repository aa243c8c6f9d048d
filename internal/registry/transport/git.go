package transport

import (
	"context"
	"net/http"
)

type gitKey struct{}

// ForGit marks a request to a Git server. [Transport.User] sends it as
// [Transport.Web] would, with no registry's login, and the answer to its POST,
// which is a pack, streams.
func ForGit(ctx context.Context) context.Context { return context.WithValue(ctx, gitKey{}, true) }

func isForGit(req *http.Request) bool { return req.Context().Value(gitKey{}) != nil }
