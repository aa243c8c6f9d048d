package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/archcheck/archcheck/internal/document"
)

// budget counts what one chart has used of the limits. Helm's loader gives
// each nested archive a fresh allowance, and does not count files.
type budget struct {
	size  int64
	files int
	// disk is what files are read through.
	disk document.Overlay
}

func (b *budget) spend(size int64) error {
	if size > maxSize-b.size {
		return errTooLarge
	}
	b.size += size
	if b.files++; b.files > maxFiles {
		return errTooMany
	}
	return nil
}

func (b *budget) read(file string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	if err := b.spend(info.Size()); err != nil {
		return nil, err
	}
	return b.disk.Bytes(file)
}

// folderReader collects a chart folder's files, following symbolic links.
type folderReader struct {
	*budget
	rules *ignore.Rules
	files []*archive.BufferedFile
}

func (w *folderReader) walk(folder, prefix string, parents []fs.FileInfo) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		file, name := filepath.Join(folder, entry.Name()), prefix+entry.Name()
		info, err := os.Stat(file)
		if err != nil {
			if link, _ := entry.Info(); link != nil && w.rules.Ignore(name, link) {
				continue
			}
			return err
		}
		switch {
		case w.rules.Ignore(name, info), info.IsDir() && entry.Name() == ".git":
		case !info.IsDir():
			var data []byte
			data, err = w.read(file, info)
			w.files = append(w.files, &archive.BufferedFile{Name: name, Data: data})
		case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
			err = fmt.Errorf("the symbolic link %s leads back to a folder that holds it", name)
		default:
			if err = w.spend(0); err == nil {
				err = w.walk(file, name+"/", append(parents, info))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readArchive returns a chart archive's files, named from below its top folder.
func readArchive(data []byte, b *budget) ([]*archive.BufferedFile, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("not a chart archive: %w", err)
	}
	// Headers and padding are not in the budget, so the stream has a cap of its own.
	entries := tar.NewReader(io.LimitReader(unzipped, 2*maxSize))
	var files []*archive.BufferedFile
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// Only the checksum at the end shows that nothing was cut off or changed.
			if _, err = io.Copy(io.Discard, io.LimitReader(unzipped, maxSize)); err == nil {
				return files, nil
			}
		}
		if err != nil {
			return nil, fmt.Errorf("damaged chart archive: %w", err)
		}
		if err := b.spend(header.Size); err != nil {
			return nil, err
		}
		if header.FileInfo().IsDir() || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		_, name, inFolder := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
		if name = path.Clean(name); !inFolder || !fs.ValidPath(name) {
			return nil, fmt.Errorf("not a chart archive: %q is outside the chart's folder", header.Name)
		}
		file := &archive.BufferedFile{Name: name, Data: make([]byte, header.Size)}
		if _, err := io.ReadFull(entries, file.Data); err != nil {
			return nil, fmt.Errorf("damaged chart archive: %w", err)
		}
		files = append(files, file)
	}
}
