package gate

import (
	"context"
	"fmt"
	"sync"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/registry"
)

// Inspection is all that is held under one name.
type Inspection struct {
	*inspect.Image
	// Contents has an element for each entry, which is nil if its layers were not read.
	Contents []*inspect.Contents
	// Attachments is incomplete if AttachmentsErr is set.
	Attachments    []inspect.Attachment
	AttachmentsErr error
}

// Inspect reads images, which are written as on the command line, and judges
// nothing. With deep it reads their layers too. It fails only for a name that
// cannot be used: any other failure is kept in the image's [Inspection].
func Inspect(ctx context.Context, client *inspect.Client, names []string, deep bool) ([]Inspection, error) {
	if client == nil {
		return nil, errNoClient
	}
	full := make([]string, len(names))
	for i, name := range names {
		ref, err := disk.ParseArgument(name)
		if err != nil {
			return nil, fmt.Errorf("%q is not an image reference: %w", name, err)
		}
		if ref.OnDisk() {
			if err := registry.Of(client).OnDisk(ref).Check(ctx, ref); err != nil {
				return nil, err
			}
		}
		full[i] = ref.String()
	}
	all := make([]Inspection, len(names))
	var wg sync.WaitGroup
	for i, name := range full {
		wg.Go(func() { all[i] = inspectOne(ctx, client, name, deep) })
	}
	wg.Wait()
	return all, nil
}

func inspectOne(ctx context.Context, client *inspect.Client, name string, deep bool) Inspection {
	in := Inspection{Image: client.Image(ctx, name, nil)}
	if in.Err != nil {
		return in
	}
	in.Contents = make([]*inspect.Contents, len(in.Entries))
	var wg sync.WaitGroup
	for i := range in.Entries {
		e := &in.Entries[i]
		hasLayers := e.Config != nil && !oci.IsSchema1(e.MediaType) && len(e.Missing) == 0
		if deep && hasLayers && e.Target() != "" {
			wg.Go(func() { in.Contents[i] = client.Contents(ctx, in.Image, e) })
		}
	}
	in.Attachments, in.AttachmentsErr = client.Attachments(ctx, in.Image)
	wg.Wait()
	return in
}
