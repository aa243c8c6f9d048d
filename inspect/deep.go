package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/semaphore"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// Each layer being read takes up to some 20 MiB, so few are read at once: eight
// small ones, whose time goes in round trips, or four large ones.
const (
	readSlots  = 8
	smallLayer = 1 << 20
)

// Contents is what the layers of one entry hold.
type Contents struct {
	// Missing lists the layers that the repository lacks.
	Missing []Layer
	// Err is set when a layer could not be read, has the wrong bytes or is over
	// a limit.
	Err error
	// Foreign counts the layers that are kept outside the registry, and were
	// not read.
	Foreign int
	// Obstacles are what the layers hold that would keep a runtime from unpacking them.
	Obstacles []Obstacle

	config *Config
	// files is nil if a layer is missing or could not be read.
	files *layer.FS
	// strays is by strayKey, since thousands of containers may share an image.
	strays sync.Map
	// modules is by modulesKey.
	modules sync.Map
}

// layerReader is the state that a client's reads of layers share.
type layerReader struct {
	slots *semaphore.Weighted
	// present and failed are by repository and digest, and summaries by digest.
	present   memo.Map[imageref.Ref, struct{}]
	failed    sync.Map
	summaries memo.Map[string, *layer.Summary]

	mu          sync.Mutex
	progress    func(done, total int64)
	done, total int64
}

func newLayerReader(progress func(done, total int64)) *layerReader {
	return &layerReader{slots: semaphore.NewWeighted(readSlots), progress: progress}
}

// Contents reads the layers of an entry of im, whose config has been read. It
// streams them and unpacks nothing. A layer is downloaded at most once by one
// client, and not at all if its summary is in the cache, but each repository is
// asked whether it has it.
func (c *Client) Contents(ctx context.Context, im *Image, e *Entry) *Contents {
	contents := &Contents{config: e.Config}
	ref, err := c.registry.Locate(ctx, im.Name)
	if err == nil && e.Config == nil {
		err = errors.New("its config has not been read")
	}
	if err != nil {
		contents.Err = err
		return contents
	}
	ref.Tag = ""
	layers := slices.DeleteFunc(slices.Clone(e.Layers), func(l Layer) bool { return l.Foreign })
	contents.Foreign = len(e.Layers) - len(layers)
	summaries := make([]*layer.Summary, len(layers))
	whole := contents.each(layers, func(i int) error {
		return c.confirmLayer(ctx, ref.WithDigest(layers[i].Digest))
	}) && contents.each(layers, func(i int) (err error) {
		summaries[i], err = c.summary(ctx, ref.WithDigest(layers[i].Digest), layers[i].Size)
		return err
	})
	if whole {
		read := map[string]*layer.Summary{}
		for i, l := range layers {
			read[l.Digest] = summaries[i]
		}
		contents.files, contents.Obstacles = layer.Merge(summaries), layerObstacles(e, read)
	}
	return contents
}

// each does some work for all layers at once, and reports whether none failed.
func (c *Contents) each(layers []Layer, work func(i int) error) bool {
	errs := make([]error, len(layers))
	var wg sync.WaitGroup
	for i := range layers {
		wg.Go(func() { errs[i] = work(i) })
	}
	wg.Wait()
	for i, err := range errs {
		if errors.Is(err, fs.ErrNotExist) {
			if !slices.Contains(c.Missing, layers[i]) {
				c.Missing = append(c.Missing, layers[i])
			}
		} else if err != nil && c.Err == nil {
			c.Err = fmt.Errorf("layer %s: %w", layers[i].Digest, err)
		}
	}
	return c.Missing == nil && c.Err == nil
}

// confirmLayer asks the repository whether it has a layer.
func (c *Client) confirmLayer(ctx context.Context, ref imageref.Ref) error {
	_, err := c.layers.present.Do(ctx, ref, func() (struct{}, error) {
		found, err := c.registry.Repository(ref).HasBlob(ctx, digest.Digest(ref.Digest))
		if err == nil && !found {
			err = fs.ErrNotExist
		}
		return struct{}{}, err
	})
	return err
}

// summary returns a layer's summary from this run, the cache or the registry.
func (c *Client) summary(ctx context.Context, ref imageref.Ref, size int64) (*layer.Summary, error) {
	for {
		mine := false
		summary, err := c.layers.summaries.Do(ctx, ref.Digest, func() (*layer.Summary, error) {
			mine = true
			if summary := layer.Load(c.cache, ref.Digest); summary != nil {
				return summary, nil
			}
			if earlier, ok := c.layers.failed.Load(ref); ok {
				return nil, earlier.(error)
			}
			summary, err := c.readLayer(ctx, ref, size)
			if err == nil {
				summary.Save(c.cache, ref.Digest)
			} else if ctx.Err() == nil {
				c.layers.failed.Store(ref, err)
			}
			return summary, err
		})
		// Another repository's failure says nothing of this one.
		if err == nil || mine || ctx.Err() != nil {
			return summary, err
		}
	}
}

func (c *Client) readLayer(ctx context.Context, ref imageref.Ref, size int64) (*layer.Summary, error) {
	meter := &layerMeter{reader: c.layers, left: max(size, 0)}
	c.layers.advance(0, meter.left)
	defer func() { c.layers.advance(meter.left, 0) }()
	weight := int64(1)
	if size > smallLayer {
		weight = 2
	}
	if c.layers.slots.Acquire(ctx, weight) != nil {
		return nil, context.Cause(ctx)
	}
	defer c.layers.slots.Release(weight)
	body, err := c.registry.Repository(ref).Blob(ctx, digest.Digest(ref.Digest))
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return layer.Read(ctx, io.TeeReader(body, meter))
}

func (r *layerReader) advance(done, total int64) {
	if r.progress == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done, r.total = r.done+done, r.total+total
	r.progress(r.done, r.total)
}

// layerMeter counts one download towards the progress of all.
type layerMeter struct {
	reader *layerReader
	left   int64
}

func (m *layerMeter) Write(p []byte) (int, error) {
	n := min(int64(len(p)), m.left)
	m.left -= n
	m.reader.advance(n, 0)
	return len(p), nil
}
