package gitops

import (
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
)

// k3sChart follows a HelmChart of k3s or RKE2: https://docs.k3s.io/helm.
func (p *planner) k3sChart(ctx context.Context) error {
	o, spec := p.object, p.object.Spec()
	install := &helm.Install{
		At: at(spec, "chartContent", "chart"), Version: at(spec, "version", "chartContent", "chart"), SkipTests: true,
		Config: helm.Config{ReleaseName: o.Name, Namespace: cmp.Or(document.String(spec, "targetNamespace"), o.Namespace)},
	}
	var err error
	if install.Chart, err = p.k3sSource(ctx, spec); err != nil {
		return err
	}
	config, err := p.find(o, reference{objectKey{k3sChartConfig, o.Name}, o.Namespace, spec})
	if err != nil {
		return err
	}
	values := chartValues{p, install}
	if err := values.k3sValues(spec); err != nil {
		return err
	}
	if config != nil {
		p.Objects = append(p.Objects, config)
		if err := values.k3sValues(config.Spec()); err != nil {
			return err
		}
	}
	for key, value := range document.Pairs(document.Get(spec, "set")) {
		if value.Tag == "!!int" || typedWords.MatchString(value.Value) {
			values.set(helm.Typed, key.Value, value.Value, value)
		} else {
			values.set(helm.String, key.Value, escapeCommas(value.Value), value)
		}
	}
	p.Deployments = append(p.Deployments, Deployment{Chart: install, Namespace: install.Config.Namespace})
	return nil
}

var typedWords = regexp.MustCompile(`(?i)^(true|false|null)$`)

// escapeCommas keeps --set from splitting a value, unless it is a list.
func escapeCommas(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	return strings.ReplaceAll(strings.ReplaceAll(value, `\,`, ","), ",", `\,`)
}

func (p *planner) k3sSource(ctx context.Context, spec *yaml.Node) (*helm.Chart, error) {
	if content := document.Get(spec, "chartContent"); document.String(content) != "" {
		data, err := base64.StdEncoding.DecodeString(content.Value)
		if err != nil {
			return nil, place.GapAt(content, mendIt, "chartContent is not base64: %w", err)
		}
		return helm.Archive{Name: "chartContent://" + p.object.Name, Data: data}.Unpack()
	}
	name, repository, version := document.String(spec, "chart"), document.String(spec, "repo"), document.String(spec, "version")
	switch {
	case strings.Contains(name, "%{KUBERNETES_API}%"):
		return nil, place.GapAt(at(spec, "chart"), renderIt, "its chart is served by the cluster itself")
	case strings.HasPrefix(name, "oci://"):
		return p.pull(ctx, at(spec, "chart"), helm.Address{Repository: name, Version: version})
	case strings.Contains(name, "://"):
		return p.pull(ctx, at(spec, "chart"), helm.Address{Repository: name})
	case name == "" || repository == "":
		return nil, place.GapAt(at(spec, "chart"), mendIt, "it needs a chart with its repo, a chart's URL, or chartContent")
	}
	return p.pull(ctx, at(spec, "chart"), helm.Address{Repository: repository, Name: name, Version: version})
}

// k3sValues takes those of a HelmChart or a HelmChartConfig.
func (c chartValues) k3sValues(spec *yaml.Node) error {
	if err := cmp.Or(c.add(document.Get(spec, "valuesContent")), c.add(document.Get(spec, "values"))); err != nil {
		return err
	}
	for _, node := range document.Items(spec, "valuesSecrets") {
		ref := reference{objectKey{secret, document.String(node, "name")}, c.object.Namespace, node}
		for _, key := range document.Items(node, "keys") {
			if err := c.addFrom(valuesReference{reference: ref, key: key.Value}); err != nil {
				return err
			}
		}
	}
	return nil
}
