package discover

import (
	"context"

	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/report"
)

// imageOnDisk takes a target that is an OCI layout or an archive of images.
func (f *finder) imageOnDisk(ctx context.Context, target string) error {
	ref, err := disk.ParseArgument(target)
	if err != nil {
		return err
	}
	repo := disk.New(ref.Path)
	// The client keeps what it has read, and listing a gzipped archive reads it all.
	if client, ok := f.opts.Fetcher.(registry.Holder); ok {
		repo = registry.Of(client).OnDisk(ref)
	}
	if err := repo.Check(ctx, ref); err != nil {
		return err
	}
	f.add("", Reference{Image: ref.String(), Origin: report.Origin{Written: target, Via: report.Declared}, Direct: true, Argument: true})
	return nil
}
