// Package chartrepo makes the files of an HTTP chart repository, for tests.
package chartrepo

import (
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/yaml"
)

type entry struct {
	APIVersion string   `json:"apiVersion"`
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	URLs       []string `json:"urls"`
}

// Publish packs the chart in a folder into the repository in dir, with version
// as its version and its appVersion. An empty name keeps the chart's own.
func Publish(dir, folder, name, version string) error {
	chart, err := loader.LoadDir(folder)
	if err != nil {
		return err
	}
	if name != "" {
		chart.Metadata.Name = name
	}
	chart.Metadata.Version, chart.Metadata.AppVersion = version, version
	archive, err := chartutil.Save(chart, dir)
	if err != nil {
		return err
	}
	index := struct {
		APIVersion string             `json:"apiVersion"`
		Entries    map[string][]entry `json:"entries"`
	}{"v1", map[string][]entry{}}
	file := filepath.Join(dir, "index.yaml")
	data, _ := os.ReadFile(file) // the first chart finds none
	if err := yaml.Unmarshal(data, &index); err != nil {
		return err
	}
	index.Entries[chart.Name()] = append(index.Entries[chart.Name()], entry{"v2", chart.Name(), version, []string{filepath.Base(archive)}})
	if data, err = yaml.Marshal(index); err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o600)
}
