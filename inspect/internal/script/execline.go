package script

import (
	"regexp"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/shell"
)

var execlineWord = regexp.MustCompile(`#.*|(?:"(?:[^"\\]|\\.)*"|[^\s"])+`)

// chainLoaders are the commands of execline that go on to the rest of the
// script, each with its number of operands, of which a block is one.
// See https://skarnet.org/software/execline/.
var chainLoaders = map[string]int{
	"exec": 0, "emptyenv": 0, "with-contenv": 0, "foreground": 1, "background": 1, "if": 1, "pipeline": 1, "multisubstitute": 1,
	"cd": 1, "execline-cd": 1, "umask": 1, "execline-umask": 1, "unexport": 1, "fdclose": 1,
	"export": 2, "define": 2, "importas": 2, "backtick": 2, "fdmove": 2, "redirfd": 2, "heredoc": 2, "ifelse": 2, "ifthenelse": 3, //nolint:misspell // its name
}

// fromExecline returns shell code that ends in the same program as an execline
// script. What its blocks run is left out.
func fromExecline(text string) string {
	const unknown = "${" + shell.UnknownVariable + "}"
	var words []string
	depth := 0
	for _, word := range execlineWord.FindAllString(text, -1) {
		switch {
		case word[0] == '#':
		case word == "{":
			depth++
		case word == "}" && depth == 1:
			depth, words = 0, append(words, unknown)
		case word == "}":
			depth--
		case depth == 0:
			words = append(words, word)
		}
	}
	// Its variables are not the environment's, so any may be set.
	code := "export \"" + unknown + "\"=\n"
	for len(words) > 0 {
		name, args := words[0], words[1:]
		operands, ok := chainLoaders[name]
		if !ok {
			break
		}
		for len(args) > 0 && strings.HasPrefix(args[0], "-") {
			namesProcess := name == "exec" && args[0] == "-a"
			takesValue := args[0] == "-D" || namesProcess
			if takesValue && len(args) > 1 {
				args = args[1:]
			}
			args = args[1:]
		}
		if len(args) <= operands {
			return ""
		}
		switch name {
		case "cd", "execline-cd":
			code += "cd " + args[0] + "\n"
		case "export", "define":
			code += "export " + args[0] + "=" + args[1] + "\n"
		}
		words = args[operands:]
	}
	return code + "exec " + strings.Join(words, " ")
}
