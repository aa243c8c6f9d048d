package registry

import "path/filepath"

// closedProxy is a loopback address where nothing listens.
const closedProxy = "http://127.0.0.1:1"

// Environ returns the variables that confine a child process: its credentials
// and caches are in the folder home, and whatever is not for loopback, which
// bypasses proxies, fails at once.
func Environ(home string) []string {
	return []string{
		"HOME=" + home,
		"USERPROFILE=" + home,
		"LocalAppData=" + filepath.Join(home, ".cache"),
		"XDG_CACHE_HOME=" + filepath.Join(home, ".cache"),
		"XDG_CONFIG_HOME=" + filepath.Join(home, ".config"),
		"XDG_RUNTIME_DIR=" + filepath.Join(home, ".run"),
		"DOCKER_CONFIG=" + filepath.Join(home, ".docker"),
		"DOCKER_AUTH_CONFIG=", "HELM_CONFIG_HOME=",
		"HTTP_PROXY=" + closedProxy, "http_proxy=" + closedProxy,
		"HTTPS_PROXY=" + closedProxy, "https_proxy=" + closedProxy,
		"NO_PROXY=", "no_proxy=",
		"TUF_MIRROR=" + closedProxy, // in place of the public Sigstore
	}
}
