package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// certFolders returns where Podman and Docker keep a host's certificates:
// https://github.com/containers/image/blob/master/docs/containers-certs.d.5.md
func certFolders(host string) []string {
	if host == dockerHub {
		host = "docker.io"
	}
	if runtime.GOOS == "windows" {
		host = strings.ReplaceAll(host, ":", "") // a file's name cannot hold one
	}
	folders := []string{
		under(configHome(), "containers"),
		under(configHome(), "docker"), // rootless Docker
		under(home(), ".docker"),      // Docker Desktop
		"/etc/containers",
		"/etc/docker",
		under(os.Getenv("ProgramData"), "docker"),
	}
	for i, folder := range folders {
		folders[i] = under(folder, "certs.d", host)
	}
	return folders
}

// withCertificates returns base, or a copy that has what certs.d holds for host.
func withCertificates(base *http.Transport, host string) (*http.Transport, error) {
	own := base
	for _, folder := range certFolders(host) {
		entries, _ := os.ReadDir(folder) // most are absent, or for root alone
		if len(entries) > 0 && own == base {
			own = base.Clone()
		}
		for _, entry := range entries {
			var err error
			switch file := filepath.Join(folder, entry.Name()); filepath.Ext(file) {
			case ".crt":
				err = addAuthority(own.TLSClientConfig, file)
			case ".cert":
				err = addClientCertificate(own.TLSClientConfig, file)
			}
			if err != nil && !errors.Is(err, fs.ErrPermission) {
				return nil, err
			}
		}
	}
	return own, nil
}

// addAuthority makes config trust the certificates in file, besides those that it does.
func addAuthority(config *tls.Config, file string) error {
	pem, err := os.ReadFile(file)
	if err != nil {
		return fmt.Errorf("reading the CA file: %w", err)
	}
	if config.RootCAs != nil {
		config.RootCAs = config.RootCAs.Clone()
	} else if config.RootCAs, err = x509.SystemCertPool(); err != nil {
		config.RootCAs = x509.NewCertPool()
	}
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s: no PEM certificate in the CA file", file)
	}
	return nil
}

// addClientCertificate makes config offer NAME.cert, with NAME.key.
func addClientCertificate(config *tls.Config, file string) error {
	pair, err := tls.LoadX509KeyPair(file, strings.TrimSuffix(file, ".cert")+".key")
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	config.Certificates = append(config.Certificates, pair)
	return nil
}
