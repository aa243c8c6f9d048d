package publish

import (
	"errors"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

// Plan says what would be written. It marshals to the JSON that archcheck
// prints, under the rules of [report.SchemaVersion]. [Publisher.Apply] records
// in it what was done.
type Plan struct {
	SchemaVersion int      `json:"schemaVersion"`
	Changes       []Change `json:"changes"`
	// Unrepaired lists the findings that no change mends. Only Fix sets it.
	Unrepaired []Unrepaired `json:"unrepaired,omitzero"`

	// separate says that one change may go ahead when another cannot.
	separate bool
	// incomplete says why an alias that was to be moved has no change.
	incomplete error
}

// Change is what happens to one tag.
type Change struct {
	Tag    string `json:"tag"`
	Action Action `json:"action"`
	Status Status `json:"status"`
	// Reason says why the change is refused, withheld or failed, and what to do.
	// A line that starts with two spaces is a command.
	Reason string `json:"reason,omitempty"`
	// Before is nil for a new tag.
	Before *Image `json:"before"`
	After  *Image `json:"after"`
	Copy   Copy   `json:"copy"`
	// Sign says that After is signed before the tag moves to it.
	Sign bool `json:"sign"`
	// Backups are the tags that keep what the tag held from garbage collection.
	Backups []string `json:"backups"`
	// Undo is the command that moves the tag back, if it can go back.
	Undo  string   `json:"undo,omitempty"`
	Notes []string `json:"notes"`

	work *work
}

// Action is the kind of a change.
type Action string

// The actions.
const (
	None     Action = "none"
	Create   Action = "create"
	Move     Action = "move"
	Complete Action = "complete" // the tag stays, and gains a lost part, a referrer or a signature
)

// Status says how far a change has come.
type Status string

// The statuses.
const (
	Planned  Status = "planned"
	Refused  Status = "refused"  // by a safety rule or by the registry
	Withheld Status = "withheld" // the image is not one that Fix may write to
	Failed   Status = "failed"   // by a fault that may pass
	Done     Status = "done"
)

// Image is an index or a lone manifest.
type Image struct {
	Digest    string `json:"digest"`
	MediaType string `json:"mediaType"`
	// Nested says that some of the entries are in an index within the index.
	Nested  bool    `json:"nested,omitempty"`
	Entries []Entry `json:"entries"`
}

// Entry is one manifest of an image.
type Entry struct {
	Digest    string          `json:"digest"`
	Platform  report.Platform `json:"platform,omitempty"`
	OSVersion string          `json:"osVersion,omitempty"`
	// Data marks what never runs, and Subject is the image that it describes.
	Data    bool   `json:"data,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Lost says that the manifest or one of its blobs is gone.
	Lost bool `json:"lost,omitempty"`
	// From is the source of an entry that the tag did not hold.
	From string `json:"from,omitempty"`
}

// Copy counts what comes from other repositories.
type Copy struct {
	Manifests int   `json:"manifests"`
	Blobs     int   `json:"blobs"`
	Bytes     int64 `json:"bytes"`
	// Attached counts the referrers and cosign tags.
	Attached int `json:"attached"`
}

// Unrepaired is a finding that a registry write cannot mend.
type Unrepaired struct {
	Check    report.Check    `json:"check"`
	Image    string          `json:"image,omitempty"`
	Platform report.Platform `json:"platform,omitempty"`
	Needs    Need            `json:"needs"`
	Why      string          `json:"why"`
}

// Need is what it takes to mend a finding.
type Need string

// The needs.
const (
	NeedsRebuild   Need = "rebuild"
	NeedsEdit      Need = "edit"    // of the chart, manifest or policy
	NeedsSetting   Need = "setting" // in the registry
	NeedsSignature Need = "signature"
	NeedsChoice    Need = "choice" // between images, which only a person can make
	NeedsRetry     Need = "retry"
)

// Err returns the reasons of the changes that are refused, as an error that
// matches [ErrRefused], or nil.
func (p *Plan) Err() error {
	var errs []error
	for _, c := range p.Changes {
		if c.Status == Refused {
			errs = append(errs, refusal.New("%s", c.Reason))
		}
	}
	return errors.Join(errs...)
}

// view describes im, or returns nil. Entries that dest does not hold say where
// they come from.
func view(im *oci.Image, dest imageref.Ref) *Image {
	if im == nil {
		return nil
	}
	v := &Image{Digest: im.Root.Digest.String(), MediaType: im.Root.MediaType, Nested: len(im.Inner) > 0, Entries: []Entry{}}
	for _, e := range im.Entries {
		entry := Entry{Digest: e.Digest.String(), Data: edit.IsData(e), Subject: e.Subject.String(), Lost: !e.Whole()}
		if !edit.IsData(e) {
			entry.Platform, entry.OSVersion = im.Listed(e), e.Claim().OSVersion()
		}
		if e.From != dest {
			entry.From = e.From.String()
		}
		v.Entries = append(v.Entries, entry)
	}
	return v
}
