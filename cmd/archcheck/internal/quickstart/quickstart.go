// Package quickstart puts off the first garbage collection of the program that
// imports it. The libraries' initialisers alone set off three, and a small run
// needs none. It imports so little that it is initialised before they are.
package quickstart

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstHeap is the GOGC that starts the first collection at 32 MiB instead of 4.
const firstHeap = 800

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstHeap)
	// The cleanup of an object that nothing holds runs after the first collection.
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
