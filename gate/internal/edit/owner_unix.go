//go:build unix

package edit

import (
	"os"
	"syscall"
)

// keepOwner gives out the owner of the file that it replaces, as far as it may.
// A container's root would otherwise take over the files of a mounted checkout.
func keepOwner(out *os.File, replaced string) {
	var stat syscall.Stat_t
	if err := syscall.Stat(replaced, &stat); err == nil {
		_ = out.Chown(int(stat.Uid), int(stat.Gid))
	}
}
