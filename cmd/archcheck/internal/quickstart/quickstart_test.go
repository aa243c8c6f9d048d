package quickstart

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestPaceFollowsTheHeap(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC is set, and so decides")
	}
	await := func(want uint64) {
		t.Helper()
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			runtime.GC()
			if metrics.Read(percent); percent[0].Value.Uint64() == want {
				return
			}
		}
		t.Fatalf("GOGC is %d, want %d", percent[0].Value.Uint64(), want)
	}
	await(usualPercent)
	large := make([]byte, largeHeap)
	await(largePercent)
	runtime.KeepAlive(large)
	await(usualPercent)
}
