package terminal

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes asks the console to act on ANSI sequences, which the classic
// Windows console would otherwise print.
func enableEscapes(file *os.File) bool {
	handle := windows.Handle(file.Fd())
	var mode uint32
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
