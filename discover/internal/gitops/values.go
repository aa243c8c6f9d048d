package gitops

import (
	"encoding/base64"
	"regexp"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
)

var (
	// encrypted matches a value as SOPS leaves it.
	encrypted = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)
	// encryptedWhole matches a value, or a file in SOPS's binary form, of which no key shows.
	encryptedWhole = regexp.MustCompile(`^(\s*\{\s*"data":\s*")?ENC\[`)
	quoted         = regexp.MustCompile(`(?s)^(".*"|'.*')$`)
	templateAction = regexp.MustCompile(`\{\{.*?\}\}`)
	// imageWords in the name of a Secret or its key say that it is there to choose an image.
	imageWords = regexp.MustCompile(`(?i)(^|[^a-z])(images?|tags?|versions?|digests?)($|[^a-z])`)
	pullWords  = regexp.MustCompile(`(?i)pull|cred|auth|token`)

	decryptIt = remedy.Say("Keep the values that choose an image unencrypted.")
	stateIt   = remedy.Say("Write what the image needs in the release object. Or add a ConfigMap or Secret of that name with those keys, in plain text, to the targets.")
)

// data returns the placed and decoded values of a ConfigMap or a Secret.
func data(o *Object) map[string]*yaml.Node {
	values := map[string]*yaml.Node{}
	for _, field := range []string{"binaryData", "data", "stringData"} {
		for key, value := range document.Pairs(document.Get(o.Doc(), field)) {
			text := *value
			isSecretData := field == "data" && o.kind == secret
			if field == "binaryData" || isSecretData {
				if decoded, err := base64.StdEncoding.DecodeString(value.Value); err == nil {
					text.Value = string(decoded)
				}
			}
			values[key.Value] = &text
		}
	}
	return values
}

// chartValues gathers the values of one chart, lowest first.
type chartValues struct {
	*planner
	install *helm.Install
}

func (c chartValues) append(values helm.Values) {
	c.install.Config.Values = append(c.install.Config.Values, values)
}

// add takes a placed map, or a placed string that holds one. SOPS leaves keys
// readable, so what it has encrypted there becomes placeholders.
func (c chartValues) add(node *yaml.Node) error {
	if encrypted.MatchString(document.String(node)) {
		if docs, _ := place.Parse(node); len(docs) == 1 && document.IsMap(docs[0]) {
			node = place.With(docs[0], "sops", nil)
		}
	}
	node = place.Copy(node, func(n *yaml.Node) {
		if encrypted.MatchString(n.Value) {
			n.Value = c.standIn(place.GapAt(n, decryptIt, "a value that is encrypted"))
		}
	})
	c.install.Config.Partial = c.install.Config.Partial || holdsUnknown(node)
	values, err := helm.PlacedValues(node)
	c.append(values)
	return err
}

// addFile takes the values file at a real path.
func (c chartValues) addFile(path string) error {
	text, err := c.Sources.Disk.ReadFile(path)
	if err != nil {
		return err
	}
	c.Files = append(c.Files, path)
	return c.add(place.Text(c.Sources.Name(path), text))
}

// set takes an assignment of text, which is written at node.
func (c chartValues) set(syntax helm.Syntax, key, text string, node *yaml.Node) {
	c.install.Config.Partial = c.install.Config.Partial || placeholder.MatchString(text)
	c.append(helm.Set(syntax, key+"="+text, place.File(node), node.Line))
}

// valuesReference names one key of a ConfigMap or a Secret that holds values.
type valuesReference struct {
	reference
	key string
	// targetPath is set if the key holds one value, and not a values file.
	targetPath        string
	literal, optional bool
}

func (c chartValues) addFrom(ref valuesReference) error {
	text, why, err := c.lookUp(ref)
	if err != nil {
		return err
	}
	gap := place.GapAt(ref.node, stateIt, "key %s of %s, which %s", ref.key, ref.reference, why)
	switch {
	case text != nil && ref.targetPath == "":
		return c.add(text)
	case text != nil:
		syntax, value := helm.Typed, text.Value
		if ref.literal {
			syntax = helm.Literal
		} else if quoted.MatchString(value) {
			syntax, value = helm.String, value[1:len(value)-1]
		}
		// Helm's own error would quote a piece of the value.
		if syntax != helm.Literal && strvals.ParseInto(ref.targetPath+"="+value, map[string]any{}) != nil {
			return place.GapAt(ref.node, remedy.Say("Escape each comma in the value with a backslash, or add `literal: true`."),
				"key %s of %s cannot be set at %s, as by %s", ref.key, ref.reference, ref.targetPath, syntax)
		}
		c.set(syntax, ref.targetPath, value, text)
		return nil
	case ref.optional && why == lacksKey:
		return nil
	case why == lacksKey:
		return place.GapAt(ref.node, mendIt, "%s has no key %s", ref.reference, ref.key)
	case ref.optional && why == isAbsent, ref.optional && why == isElsewhere:
	case ref.targetPath != "":
		c.set(helm.String, ref.targetPath, c.standIn(gap), ref.node)
	case ref.kind == configMap, imageWords.MatchString(ref.name+" "+ref.key) && !pullWords.MatchString(ref.name):
		// A whole values file could set anything. Only a Secret is taken to hold passwords.
		return place.GapAt(ref.node, stateIt, "its images may be set by %w", gap.Err)
	default:
		c.Opaque = true
	}
	c.Unseen = append(c.Unseen, place.GapAt(ref.node, stateIt, "%s, which %s", ref.reference, why))
	return nil
}

// Why a value cannot be read.
const (
	isAbsent    = "is not among the targets"
	isElsewhere = "only another cluster has"
	isEncrypted = "is encrypted"
	isExternal  = "an ExternalSecret fills"
	lacksKey    = "lacks it"
)

// lookUp returns the placed text that ref names, or else why there is none.
func (c chartValues) lookUp(ref valuesReference) (text *yaml.Node, why string, err error) {
	o, err := c.find(c.object, ref.reference)
	if err != nil {
		return nil, "", err
	}
	if o == nil {
		text, why = c.external(ref)
		return text, why, nil
	}
	c.Objects = append(c.Objects, o)
	text = data(o)[ref.key]
	switch {
	case text == nil:
		return nil, lacksKey, nil
	case encryptedWhole.MatchString(text.Value), ref.targetPath != "" && encrypted.MatchString(text.Value):
		return nil, isEncrypted, nil
	}
	return text, "", nil
}

// external returns the text from which an ExternalSecret makes a Secret's key, with placeholders for what it fills in.
func (c chartValues) external(ref valuesReference) (text *yaml.Node, why string) {
	maker := ref.reference
	maker.kind = externalSecret
	o, _ := c.find(c.object, maker)
	if o == nil || ref.kind != secret {
		return nil, c.absence(ref.reference)
	}
	template := document.Get(o.Spec(), "target", "template", "data", ref.key)
	if template == nil {
		return nil, isExternal
	}
	filled := *template
	filled.Value = templateAction.ReplaceAllString(template.Value, c.standIn(place.GapAt(template, stateIt, "a value that %s fills in", o)))
	docs, _ := place.Parse(&filled)
	isOneMap := len(docs) == 1 && document.IsMap(docs[0])
	if ref.targetPath == "" && !isOneMap {
		return nil, isExternal
	}
	c.Objects = append(c.Objects, o)
	return &filled, ""
}
