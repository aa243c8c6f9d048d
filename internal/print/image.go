package print

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// View is the output of the inspect command.
type View struct {
	SchemaVersion int `json:"schemaVersion"`
	// Result is a failure if an image is absent or refused, and incomplete if
	// something could not be read.
	Result report.Result `json:"result"`
	Images []Image       `json:"images"`
}

// Image is one name and what is behind it.
type Image struct {
	Image       string            `json:"image"`
	Digest      string            `json:"digest,omitempty"`
	MediaType   string            `json:"mediaType,omitempty"`
	Visibility  report.Visibility `json:"visibility,omitempty"`
	Platforms   []report.Platform `json:"platforms"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Entries     []Entry           `json:"entries"`
	Error       string            `json:"error,omitempty"`
	// Attachments is incomplete if AttachmentsError is set.
	Attachments      []inspect.Attachment `json:"attachments,omitempty"`
	AttachmentsError string               `json:"attachmentsError,omitempty"`

	result report.Result
}

// Entry is one manifest.
type Entry struct {
	// Kind is image, attestation or artifact.
	Kind      string          `json:"kind"`
	Platform  report.Platform `json:"platform,omitempty"`
	OSVersion string          `json:"osVersion,omitempty"`
	Digest    string          `json:"digest"`
	MediaType string          `json:"mediaType,omitempty"`
	// Size is that of the compressed layers.
	Size int64 `json:"size,omitempty"`
	// ConfigPlatform is set when the config contradicts the index.
	ConfigPlatform report.Platform `json:"configPlatform,omitempty"`
	Nested         bool            `json:"nested,omitempty"`
	Error          string          `json:"error,omitempty"`
	// Start is what it would start, if its layers were read.
	Start *inspect.Start `json:"start,omitempty"`
}

// NewView returns the view of some images.
func NewView(images []gate.Inspection) *View {
	v := &View{SchemaVersion: report.SchemaVersion, Result: report.Pass}
	for _, in := range images {
		image := imageOf(in)
		v.Images = append(v.Images, image)
		if v.Result != report.Fail {
			v.Result = cmp.Or(image.result, v.Result)
		}
	}
	return v
}

func imageOf(im gate.Inspection) Image {
	image := Image{
		Image: im.Name, Digest: im.Digest, MediaType: im.MediaType, Annotations: im.Annotations,
		Platforms: im.Platforms(), Entries: []Entry{}, Attachments: im.Attachments,
	}
	if im.AttachmentsErr != nil {
		image.AttachmentsError = im.AttachmentsErr.Error()
	}
	switch {
	case errors.Is(im.Err, fs.ErrNotExist):
		image.Digest, image.Error, image.result = "", "not found", report.Fail
	case errors.Is(im.Err, fs.ErrPermission):
		image.Digest, image.Error, image.result = "", "private or missing: "+im.Err.Error(), report.Fail
	case im.Err != nil:
		image.Digest, image.Error, image.result = "", "could not be read: "+im.Err.Error(), report.Incomplete
	case im.Rewritten != "":
	case im.VisibilityErr != nil:
		image.Error, image.result = "its visibility could not be checked: "+im.VisibilityErr.Error(), report.Incomplete
	default:
		image.Visibility = im.Visibility
	}
	gone := "gone from the registry"
	if imageref.NamesDisk(cmp.Or(im.Rewritten, im.Name)) {
		gone = "absent or damaged"
	}
	for i, e := range im.Entries {
		entry, missing, unread := entryOf(e, gone), e.Missing, e.Err
		if contents := im.Contents[i]; contents != nil {
			entry.Start, missing = contents.Start(e.Target(), inspect.Overrides{}), contents.Missing
			if contents.Err != nil {
				entry.Error, unread = contents.Err.Error(), contents.Err
			}
		}
		if entry.Error == "" && len(missing) > 0 {
			entry.Error = "layer " + missing[0].Digest + " is " + gone
		}
		if unread != nil && !errors.Is(unread, fs.ErrNotExist) {
			image.result = report.Incomplete
		}
		image.Entries = append(image.Entries, entry)
	}
	return image
}

func entryOf(e inspect.Entry, gone string) Entry {
	entry := Entry{Kind: kindImage, Platform: e.Target(), OSVersion: e.OSVersion, Digest: e.Digest, MediaType: e.MediaType, Nested: e.Nested}
	switch {
	case e.Attestation:
		entry.Kind = kindAttestation
	case e.Data:
		entry.Kind = kindArtifact
	case errors.Is(e.Err, fs.ErrNotExist):
		entry.Error = gone
	case e.Err != nil:
		entry.Error = e.Err.Error()
	case e.Mislabelled():
		entry.ConfigPlatform = e.Config.Platform
	}
	for _, layer := range e.Layers {
		entry.Size += layer.Size
	}
	return entry
}

// WriteText prints the view for a person.
func (v *View) WriteText(w io.Writer, style terminal.Style) error {
	blocks := make([]string, len(v.Images))
	for i, image := range v.Images {
		blocks[i] = image.text(style)
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func (im Image) text(style terminal.Style) string {
	var b strings.Builder
	b.WriteString(style.Bold(terminal.Clean(im.Image)) + "\n")
	if im.Digest != "" {
		fmt.Fprintf(&b, "  %s\n  %s\n", im.Digest, strings.TrimSuffix(mediaTypeName(im.MediaType)+", "+string(im.Visibility), ", "))
	}
	if im.Error != "" {
		b.WriteString("  " + style.Red(terminal.Clean(im.Error)) + "\n")
	}
	if len(im.Entries) > 0 {
		b.WriteString("\n")
	}
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, e := range im.Entries {
		_, _ = fmt.Fprintf(columns, "  %s\t%s\t%s\n", terminal.Clean(e.label()), imageref.ShortDigest(e.Digest), e.remarks(style))
	}
	_ = columns.Flush()
	for line := range strings.Lines(table.String()) {
		b.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	b.WriteString(im.attachmentsText(style))
	for _, e := range im.Entries {
		b.WriteString(e.startText(style))
	}
	return b.String()
}

// attachmentsText lists the signatures and referrers, and what each describes.
func (im Image) attachmentsText(style terminal.Style) string {
	var b strings.Builder
	if len(im.Attachments) > 0 {
		fmt.Fprintf(&b, "\n  %s, and not verified here\n", style.Bold("attached"))
	}
	columns := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, a := range im.Attachments {
		subject := "the index"
		if i := slices.IndexFunc(im.Entries, func(e Entry) bool { return e.Digest == a.Subject }); i >= 0 {
			subject = im.Entries[i].label()
		}
		form := cmp.Or(a.ArtifactType, "referrer")
		if a.Tag != "" {
			form = "cosign's " + path.Ext(a.Tag) + " tag"
		}
		if len(a.Identities) > 0 {
			form += ", naming " + strings.Join(a.Identities, " and ")
		}
		_, _ = fmt.Fprintf(columns, "    %s of %s\t%s\t%s\n", a.Kind, terminal.Clean(subject), imageref.ShortDigest(a.Digest), terminal.Clean(form))
	}
	_ = columns.Flush()
	if im.AttachmentsError != "" {
		fmt.Fprintf(&b, "\n  %s\n", style.Yellow("its signatures and referrers could not all be listed: "+terminal.Clean(im.AttachmentsError)))
	}
	return b.String()
}

func (e Entry) label() string { return entryLabel(e.Kind, e.Platform, e.OSVersion) }

func (e Entry) remarks(style terminal.Style) string {
	var remarks []string
	if e.Size > 0 {
		remarks = append(remarks, terminal.Bytes(e.Size))
	}
	if e.Nested {
		remarks = append(remarks, style.Yellow("in a nested index"))
	}
	if e.ConfigPlatform != "" {
		remarks = append(remarks, style.Red("its config says "+terminal.Clean(string(e.ConfigPlatform))))
	}
	if e.Error != "" {
		remarks = append(remarks, style.Red(terminal.Clean(e.Error)))
	}
	return strings.Join(remarks, ", ")
}
