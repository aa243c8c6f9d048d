package helm

import (
	"io"
	"log"
	"runtime"
	"strings"
	"sync"
)

var logging sync.Mutex

// FilterLog keeps Helm's remarks out of the standard logger, which slog's
// default also writes to. Helm offers no other way. What the rest of the
// program logs still gets through.
func FilterLog() {
	logging.Lock()
	defer logging.Unlock()
	if _, done := log.Writer().(helmFilter); !done {
		log.SetOutput(helmFilter{log.Writer()})
	}
}

type helmFilter struct{ io.Writer }

func (f helmFilter) Write(message []byte) (int, error) {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, "helm.sh/") {
			return len(message), nil
		}
		if !more {
			return f.Writer.Write(message)
		}
	}
}
