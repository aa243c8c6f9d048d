package terminal

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// redrawEvery also delays the first line, so that a quick run shows none.
const redrawEvery = 100 * time.Millisecond

// Progress is one line of a terminal that is rewritten in place. Its methods
// are safe for concurrent use, and do nothing on a nil Progress.
type Progress struct {
	w       io.Writer
	columns int

	mu      sync.Mutex
	text    string
	shown   int         // columns now on screen
	pending *time.Timer // set while text waits to be drawn
}

// NewProgress returns a progress line on w, or nil if w is no terminal.
func NewProgress(w io.Writer) *Progress {
	style := Detect(w)
	if !style.Terminal || os.Getenv("TERM") == "dumb" {
		return nil
	}
	// Writing to the last column would wrap the line on some terminals.
	return &Progress{w: w, columns: style.Width - 1}
}

// Set shows text, which may be untrusted, at the next redraw.
func (p *Progress) Set(text string) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = text
	if p.pending == nil {
		p.pending = time.AfterFunc(redrawEvery, p.redraw)
	}
}

// Clear erases the line. Nothing more is written until the next Set.
func (p *Progress) Clear() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending != nil {
		p.pending.Stop()
		p.pending = nil
	}
	if p.shown > 0 {
		p.draw("")
	}
}

func (p *Progress) redraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending != nil { // or Clear came first
		p.pending = nil
		p.draw(Shorten(Clean(p.text), p.columns))
	}
}

// draw overwrites with spaces, which needs no escape sequence.
func (p *Progress) draw(line string) {
	columns := Width(line)
	_, _ = io.WriteString(p.w, "\r"+line+strings.Repeat(" ", max(0, p.shown-columns))+"\r")
	p.shown = columns
}
