package main

import (
	"fmt"
	"io"
	"time"

	"github.com/archcheck/archcheck/internal/console"
)

// logEvery is how often a long read is mentioned where there is no terminal.
const logEvery = 10 * time.Second

// layerProgress shows the reading of layers on a progress line or, without one,
// now and then in a log, so that a CI job does not look stalled.
func layerProgress(line *console.Progress, log io.Writer) func(done, total int64) {
	var last time.Time
	return func(done, total int64) {
		text := fmt.Sprintf("reading layers: %s of %s", console.Bytes(done), console.Bytes(total))
		switch {
		case line != nil:
			line.Set(text)
		case last.IsZero():
			last = time.Now()
		case time.Since(last) >= logEvery:
			last = time.Now()
			_, _ = fmt.Fprintln(log, "archcheck:", text)
		}
	}
}
