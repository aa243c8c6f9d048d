package builds

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Label is what an index says of one entry, and what its config says.
type Label struct {
	oci.Claim
	Digest string
	// Lost says that the manifest is gone, so that it holds no platform against another.
	Lost bool
}

// slot names what the entry competes for, as it is or once it is corrected.
func (l Label) slot(corrected bool) string {
	p, version := l.Target(), l.OSVersion()
	if corrected {
		keepsVariant := l.ActualVariant == "" && platform.SameCPU(l.Listed, l.Actual) && !platform.Impossible(l.Listed)
		if !keepsVariant {
			p = l.Actual
		}
		if l.ActualOSVersion != "" || platform.OS(l.Actual) != platform.OS(l.Listed) {
			version = l.ActualOSVersion
		}
	}
	return strings.TrimSpace(string(p) + " " + version)
}

// Differs reports whether the config states another platform, variant or os.version
// than the index does, or one that the index leaves out.
func (l Label) Differs() bool { return l.Actual != "" && l.slot(true) != l.slot(false) }

// Relabel says which of suspects, which are positions in an index's entries, can
// be listed under the platform of their config. doubts says, by the platform that
// it claims, why another cannot.
func Relabel(entries []Label, required []report.Platform, suspects []int) (correct []int, doubts map[report.Platform]string) {
	doubts = map[report.Platform]string{}
	for _, i := range suspects {
		switch e := entries[i]; {
		case !platform.Valid(e.Actual):
		case platform.Hides(e.Listed, e.Actual):
			doubts[e.Listed] = fmt.Sprintf("listed as %s, which its config states, the image would be pulled by few runtimes", e.Actual)
		default:
			correct = append(correct, i)
		}
	}
	// An entry whose true platform is taken stays as it is, and so takes the
	// platform that it claims in turn.
	for {
		n := slices.IndexFunc(correct, func(i int) bool { return taken(entries, required, correct, i) })
		if n < 0 {
			return correct, doubts
		}
		e := entries[correct[n]]
		doubts[e.Listed] = fmt.Sprintf("%s is for %s, which the index has already", e.Digest, e.slot(true))
		correct = slices.Delete(correct, n, n+1)
	}
}

// taken reports whether the index would have another image for the true platform
// of entry i. If it lists this very image rightly too, correcting the entry would
// only give up the platform that it claims, which is refused if that is required.
func taken(entries []Label, required []report.Platform, correct []int, i int) bool {
	e := entries[i]
	claimsRequired := slices.ContainsFunc(required, func(p report.Platform) bool { return platform.Serves(e.Listed, p) })
	for j, other := range entries {
		corrected := slices.Contains(correct, j)
		if j == i || other.Lost || other.slot(corrected) != e.slot(true) {
			continue
		}
		losesRequired := claimsRequired && !corrected
		if other.Digest != e.Digest || losesRequired {
			return true
		}
	}
	return false
}

// CanRelabel reports whether a repair would list e, an entry of im, under the
// platform of its config.
func CanRelabel(im *inspect.Image, e *inspect.Entry, required []report.Platform) bool {
	var suspects []int
	entries := make([]Label, len(im.Entries))
	for i, other := range im.Entries {
		if other.Data {
			continue
		}
		label := Label{Digest: other.Digest, Lost: other.Err != nil && other.Layers == nil}
		label.Listed, label.ListedOSVersion = other.Platform, other.OSVersion
		if c := other.Config; c != nil {
			label.Actual, label.ActualOSVersion, label.ActualVariant = c.Platform, c.OSVersion, c.Variant
		}
		differingRival := label.Differs() && other.Platform == e.Platform
		if label.Mislabelled() || label.Unlabelled() || differingRival || platform.Impossible(label.Listed) {
			suspects = append(suspects, i)
		}
		entries[i] = label
	}
	correct, _ := Relabel(entries, required, suspects)
	return im.Index && slices.ContainsFunc(correct, func(i int) bool {
		return entries[i].Digest == e.Digest && entries[i].Listed == e.Platform
	})
}
