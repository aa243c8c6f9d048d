package registry

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// HasRewrites reports whether any name may be asked for under another.
func (c *Client) HasRewrites() bool { return len(c.rewrites) > 0 }

// SetRewrites checks and sets the client's rewrites. The left side of each is a
// registry or the start of a full name, and the right side may also be on disk.
func (c *Client) SetRewrites(rewrites map[string]string) error {
	c.rewrites = map[string]string{}
	for from, to := range rewrites {
		from, to = strings.TrimSuffix(from, "/"), strings.TrimSuffix(to, "/")
		target, err := to, checkPrefix(from)
		if err == nil {
			target, err = parseRewriteTarget(to)
		}
		if err != nil {
			return fmt.Errorf("cannot rewrite %s to %s: %w", from, to, err)
		}
		if rest, ok := imageref.CutPrefix(from, "index.docker.io"); ok {
			from = "docker.io" + rest
		}
		c.rewrites[from] = target
	}
	return nil
}

func parseRewriteTarget(to string) (string, error) {
	if !disk.Named(to) {
		return to, checkPrefix(to)
	}
	ref, err := disk.ParseArgument(to)
	return ref.String(), err
}

func checkPrefix(prefix string) error {
	_, asFolder := imageref.Parse(prefix + "/name")
	_, asName := imageref.Parse(prefix)
	parses := asFolder == nil || asName == nil
	if !imageref.HasRegistry(prefix+"/") || !parses {
		return fmt.Errorf("%q is not a registry or the start of a full name, such as docker.io/library", prefix)
	}
	return nil
}

// Rewrite returns the left side of the rewrite that applies to ref: the longest
// that matches at a boundary. It is "" if there is none.
func (c *Client) Rewrite(ref imageref.Ref) (from string) {
	for prefix := range c.rewrites {
		if _, ok := imageref.CutPrefix(ref.String(), prefix); ok && len(prefix) > len(from) {
			from = prefix
		}
	}
	return from
}

// UnusedRewrites returns, as FROM=TO, the rewrites that no name has matched.
func (c *Client) UnusedRewrites() []string {
	var unused []string
	for _, from := range slices.Sorted(maps.Keys(c.rewrites)) {
		if _, used := c.rewritten.Load(from); !used {
			unused = append(unused, from+"="+c.rewrites[from])
		}
	}
	return unused
}

// Locate returns the reference to ask for in place of name, after the rewrites.
func (c *Client) Locate(ctx context.Context, name string) (imageref.Ref, error) {
	ref, err := imageref.ParseAny(name)
	if err != nil {
		return ref, fmt.Errorf("%q is not an image reference: %w", name, err)
	}
	from := c.Rewrite(ref)
	if from == "" {
		return ref, nil
	}
	c.rewritten.Store(from, true)
	to := c.rewrites[from]
	rest, _ := imageref.CutPrefix(ref.String(), from)
	if imageref.NamesDisk(to) {
		return c.locateOnDisk(ctx, ref, from, to)
	}
	if ref, err = imageref.Parse(to + rest); err != nil || !imageref.HasRegistry(to+rest) {
		return ref, fmt.Errorf("the rewrite of %s gives %q, which is not a full image name", from, to+rest)
	}
	return ref, nil
}

// locateOnDisk finds the image that stands for released. If from covers several
// repositories, to is either one layout or archive for them all, or a folder with
// a layout for each.
func (c *Client) locateOnDisk(ctx context.Context, released imageref.Ref, from, to string) (imageref.Ref, error) {
	ref, err := imageref.ParseAny(to)
	if err != nil {
		return ref, err
	}
	below, _ := imageref.CutPrefix(released.Repository(), from)
	if !strings.HasPrefix(below, "/") {
		below = ""
	}
	shared := below != ""
	switch {
	case shared && ref.Version() != "":
		return ref, fmt.Errorf("%s is one image, so it cannot stand for every repository under %s", to, from)
	case ref.Version() != "" && released.Digest == "":
		return ref, nil
	case shared && disk.Detect(ref.Path) == "":
		ref.Path, below = path.Join(ref.Path, below), ""
	}
	ref.Digest = released.Digest
	if ref.Tag == "" && released.Tag != "" {
		ref.Tag, err = c.OnDisk(ref).NameOf(ctx, released, below)
	}
	return ref, err
}

// OnDisk returns the layout or archive of ref, which one client lists only once.
func (c *Client) OnDisk(ref imageref.Ref) *disk.Repository {
	repo, _ := c.disks.LoadOrStore(ref.Path, disk.New(ref.Path))
	return repo.(*disk.Repository)
}
