// Package quickstart paces the garbage collector of the program that imports it.
// It puts off the first collection: the libraries' initialisers alone set off three,
// and a small run needs none. It imports so little that it is initialised before they are.
package quickstart

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// firstPercent is the GOGC that starts the first collection at 32 MiB instead of 4.
	firstPercent = 800
	usualPercent = 100
	// From largeHeap on, as with a cluster's dump, garbage may not double the memory.
	largeHeap    = 96 << 20
	largePercent = 40
)

func init() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(firstPercent)
		afterCollection(pace)
	}
}

func pace() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if stats.HeapAlloc < largeHeap {
		debug.SetGCPercent(usualPercent)
	} else {
		debug.SetGCPercent(largePercent)
	}
	afterCollection(pace)
}

// afterCollection calls f once, through the cleanup of an object that nothing holds.
func afterCollection(f func()) {
	runtime.AddCleanup(new([32]byte), func(f func()) { f() }, f)
}
