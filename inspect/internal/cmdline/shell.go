package cmdline

import (
	"path"
	"slices"
	"strings"
)

// IsShell reports whether a program is a shell with the POSIX grammar.
func IsShell(program string) bool {
	return slices.Contains([]string{"sh", "ash", "bash", "dash"}, path.Base(program))
}

// Shell is the command line of a shell.
type Shell struct {
	// Inline says that the first operand is the script itself, not its file.
	Inline bool
	// Profile says that it first reads a profile, which can change anything.
	Profile bool
	// ErrExit says that it has the option -e.
	ErrExit  bool
	Operands []string
}

// ParseShell reads the command line of a shell. It fails on any option that
// may keep the shell from running a script.
func ParseShell(argv []string) (shell Shell, ok bool) {
	args := argv[1:]
	for len(args) > 0 && strings.IndexAny(args[0], "-+") == 0 {
		word := args[0]
		args = args[1:]
		if word == "--" || word == "-" {
			break
		}
		switch {
		case word == "--login":
			shell.Profile = true
		case word == "--noprofile", word == "--norc", word == "--posix":
		case strings.Trim(word[1:], "aCcefhiluvxEo") != "":
			return shell, false
		default:
			shell.Inline = shell.Inline || strings.Contains(word, "c")
			shell.Profile = shell.Profile || strings.ContainsAny(word, "il")
			if word[0] == '-' && strings.Contains(word, "e") {
				shell.ErrExit = true
			}
			names := strings.Count(word, "o")
			if names > len(args) || slices.Contains(args[:names], "noexec") {
				return shell, false
			}
			args = args[names:]
		}
	}
	shell.Operands = args
	return shell, true
}
