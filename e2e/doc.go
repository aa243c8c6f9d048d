// Package e2e tests the built archcheck beside the real programs of its field.
// The tests are behind the build tag e2e; run them with make e2e.
package e2e
