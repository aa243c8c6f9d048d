package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/print/terminal"
)

// logEvery is how often long work is mentioned where there is no terminal.
const logEvery = 10 * time.Second

// watchLayers makes the client show its reading of layers.
func (f *registryFlags) watchLayers(cmd *cobra.Command, line *terminal.Progress) {
	show := f.showProgress(cmd, line)
	f.opts.Progress = func(done, total int64) {
		show(fmt.Sprintf("reading layers: %s of %s", terminal.Bytes(done), terminal.Bytes(total)))
	}
}

// showProgress returns what puts text on a progress line or, without one, now and
// then in the log, so that a CI job does not look stalled.
func (f *registryFlags) showProgress(cmd *cobra.Command, line *terminal.Progress) func(text string) {
	var last time.Time
	return func(text string) {
		if last.IsZero() {
			last = time.Now()
		}
		switch {
		case line != nil && !f.verbose:
			line.Set(text)
		case time.Since(last) >= logEvery:
			last = time.Now()
			_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "archcheck:", text)
		}
	}
}

// limitMemory keeps garbage from doubling what a large layer takes. The limit is
// soft, and lies on top of what the targets have taken already.
func limitMemory() {
	const forLayers = 112 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		var now runtime.MemStats
		runtime.GC() // garbage must not raise the limit
		runtime.ReadMemStats(&now)
		debug.SetMemoryLimit(int64(now.HeapInuse) + forLayers)
	}
}
