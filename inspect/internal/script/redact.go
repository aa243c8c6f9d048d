package script

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/shell"
)

// role is what a word is used as, which decides how much of its text is kept.
// Nothing can tell a password by its looks, so text is dropped unless its role
// calls for it.
type role int

const (
	// asData keeps paths, options without their values, small numbers and a few common words.
	asData role = iota
	// asSecret keeps no text.
	asSecret
	// asName keeps the name of a program, file, user or variable, or a pattern for one.
	asName
	// asCode keeps what is kept of a script.
	asCode
)

var (
	secretName = regexp.MustCompile(`(?i)pass|pw|secret|token|key|cred|auth|salt|cookie|licen[sc]e|dsn|ur[il]|hook`)
	// namingVariable matches the variables that hold a name, and not data.
	namingVariable = regexp.MustCompile(`(?i)(^|_)(cmd|command|bin|binary|exe|exec|executable|daemon|prog|program|app|user|arch|machine|platform|version|mode|role)$`)
	// folderVariable matches those that hold a path whatever else their name says, such as KEYCLOAK_HOME.
	folderVariable = regexp.MustCompile(`(?i)_(dir|home|bin)$`)
	// choosingVariable matches those by which a script chooses what to run.
	choosingVariable = regexp.MustCompile(`(?i)(^|_)(action|service|target|type|component|process|env|environment)$`)
	// runsAs matches the functions that scripts write in place of gosu.
	runsAs = regexp.MustCompile(`^_*(exec|run)[_-]?as`)

	// fileCommands are given only the names of files, users or variables.
	fileCommands = strings.Fields(`. source cd pushd unset read mapfile readarray getopts type hash which shopt cp mv ln install
		chmod chown mkdir tee dirname basename readlink realpath uname id find run-parts supervisord s6-svscan runsvdir`)
)

// redactor removes from shell code the text that may be a secret.
type redactor struct {
	roles map[*syntax.Word]role
	// variables holds those that the code names, with true for those that it runs.
	variables map[string]bool
	// choosers are the variables that hold the first argument or what uname prints,
	// and choices the words that a case clause compares with one.
	choosers, choices map[string]bool
	// runners are the functions that run their arguments.
	runners map[string]bool
	// settings says that what stands in a command's place may be the rest of a value.
	settings bool
	// depth is how many words of code this code lies within, and chain how many
	// commands lead to the one at hand.
	depth, chain int
}

// redact returns code that starts the same programs, or "" if it is not valid.
func redact(code string) string { return new(redactor).redact(code) }

func (r *redactor) redact(code string) string {
	const maxDepth = 4
	file := shell.Parse(code)
	if file == nil || r.depth > maxDepth {
		return ""
	}
	r.roles, r.variables = map[*syntax.Word]role{}, map[string]bool{}
	r.choosers, r.choices, r.runners = map[string]bool{}, map[string]bool{}, map[string]bool{}
	syntax.Walk(file, r.survey)
	syntax.Walk(file, r.visit)
	// The printer's shorter forms write some case clauses wrongly.
	var out strings.Builder
	if syntax.NewPrinter().Print(&out, file) != nil || out.Len() > 4*MaxSize {
		return ""
	}
	return out.String() + "\n"
}

// survey gives roles to the words of commands, and finds the variables.
func (r *redactor) survey(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.CallExpr:
		keptInSettings := len(n.Args) > 0 && slices.Contains([]string{"[", "test", ".", "source", "set", "unset"}, n.Args[0].Lit())
		if !r.settings || keptInSettings {
			r.command(n.Args)
		}
	case *syntax.ParamExp:
		if n.Param != nil && !r.variables[n.Param.Value] {
			r.variables[n.Param.Value] = false
		}
	case *syntax.Assign:
		if n.Name == nil {
			break
		}
		if asksSystem(n.Value) || slices.Equal(variablesOf(n.Value), []string{"1"}) {
			r.choosers[n.Name.Value] = true
		}
	case *syntax.CaseClause:
		if r.comparedWith(n.Word) != asName {
			break
		}
		for _, item := range n.Items {
			for _, pattern := range item.Patterns {
				r.choices[pattern.Lit()] = true
			}
		}
	case *syntax.FuncDecl:
		if n.Name != nil {
			r.runners[n.Name.Value] = runsArguments(n.Body)
		}
	}
	return true
}

// asksSystem reports whether a word is what uname prints.
func asksSystem(word *syntax.Word) (asks bool) {
	shell.Template(word, func(part syntax.WordPart) string {
		if c, ok := part.(*syntax.CmdSubst); ok && len(c.Stmts) == 1 {
			call, ok := c.Stmts[0].Cmd.(*syntax.CallExpr)
			asks = ok && len(call.Args) > 0 && call.Args[0].Lit() == "uname"
		}
		return ""
	})
	return asks
}

// runsArguments reports whether a function runs all its arguments as one command.
func runsArguments(body *syntax.Stmt) (runs bool) {
	for node := range syntax.Preorder(body) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		first := call.Args[0].Lit()
		if first == "shift" || first == "set" {
			return false
		}
		afterExec := len(call.Args) == 2 && first == "exec"
		alone := len(call.Args) == 1 || afterExec
		if alone && slices.Equal(variablesOf(call.Args[len(call.Args)-1]), []string{"@"}) {
			runs = true
		}
	}
	return runs
}

func (r *redactor) give(to role, words ...*syntax.Word) {
	for _, word := range words {
		r.roles[word] = to
	}
}

// command gives roles to the words of a command line.
func (r *redactor) command(words []*syntax.Word) {
	const maxChain = 16
	if len(words) == 0 || r.chain == maxChain {
		return
	}
	r.chain++
	defer func() { r.chain-- }()
	argv := make([]string, len(words))
	for i, word := range words {
		argv[i] = shell.Literal(word)
		if i > 0 && strings.HasPrefix(argv[i-1], "-") && secretName.MatchString(argv[i-1]) {
			r.give(asSecret, word)
		}
	}
	r.give(asName, words[0])
	for _, variable := range variablesOf(words[0]) {
		r.variables[variable] = true
	}
	name := path.Base(argv[0])
	switch {
	case name == "eval" && len(words) == 2:
		r.give(asCode, words[1])
	case name == "eval", strings.Contains(name, "entrypoint"), r.runners[argv[0]]:
		r.command(words[1:])
	case strings.HasPrefix(name, "wait") && slices.Contains(argv, "--"): // such as wait-for-it.sh
		r.command(words[slices.Index(argv, "--")+1:])
	case name == "test", name == "[":
		for i := 1; i+1 < len(words); i++ {
			r.test(words[i-1], argv[i], words[i+1])
		}
	case slices.Contains(fileCommands, name) && cmdline.Unwrap(argv) == nil: // execline has a cd that is a wrapper
		r.give(asName, words...)
	case name == "set" && len(argv) > 1 && argv[1] != "--" && strings.IndexAny(argv[1], "-+") == 0:
		r.give(asName, words...)
	case slices.Contains([]string{"exec", "command", "builtin", "busybox", "set"}, name):
		isOption := func(i int) bool {
			return argv[i-1] == "-a" || slices.Contains([]string{"--", "-a", "-c", "-l", "-v", "-p"}, argv[i])
		}
		first := 1
		for first < len(argv) && isOption(first) {
			first++
		}
		r.command(words[first:])
	case runsAs.MatchString(name) && len(words) > 2:
		r.give(asName, words[1])
		r.command(words[2:])
	case cmdline.IsShell(name), cmdline.IsWrapper(name):
		r.wrapper(words, argv)
	}
}

// wrapper gives roles to the words of a shell or a wrapper, and of what it runs.
func (r *redactor) wrapper(words []*syntax.Word, argv []string) {
	own := 0
	if sh, ok := cmdline.ParseShell(argv); ok && cmdline.IsShell(argv[0]) {
		own = min(len(argv)-len(sh.Operands)+1, len(argv))
		r.give(asName, words[:own]...)
		if sh.Inline {
			r.give(asCode, words[own-1])
		}
		return
	}
	call := cmdline.Unwrap(argv)
	if call == nil {
		return
	}
	if own = len(argv) - len(call.Argv); own > 0 && slices.Equal(argv[own:], call.Argv) {
		r.command(words[own:])
	} else {
		own = len(argv)
	}
	for i := 1; i < own; i++ {
		mayBeCode := cmdline.IsSu(argv[0]) || strings.Contains(argv[i], " ")
		switch {
		case argv[i-1] == "-c" && mayBeCode:
			r.give(asCode, words[i])
		case own < len(argv) || argv[i] == call.User || strings.HasPrefix(argv[i], "-"):
			r.give(asName, words[i])
		}
	}
}

// test gives roles to the words around an operator of a test.
func (r *redactor) test(left *syntax.Word, operator string, right *syntax.Word) {
	switch operator {
	case "=", "==", "!=", "=~":
		r.give(r.comparedWith(left), right)
		r.give(r.comparedWith(right), left)
	case "-x", "-f", "-d", "-e":
		r.give(asName, right)
	}
}

// comparedWith returns the role of text that is compared with a word.
func (r *redactor) comparedWith(word *syntax.Word) role {
	variables := variablesOf(word)
	switch {
	case asksSystem(word):
		return asName
	case len(variables) == 0:
		return asData
	}
	as := r.valueOf(variables[0])
	if as != asData {
		return as
	}
	if r.choosers[variables[0]] || choosingVariable.MatchString(variables[0]) {
		return asName
	}
	return as
}

// valueOf returns the role of the text that a variable holds.
func (r *redactor) valueOf(variable string) role {
	switch {
	case r.variables[variable], slices.Contains([]string{"0", "1", "@", "*", "FUNCNAME"}, variable):
		return asName
	case secretName.MatchString(variable) && folderVariable.MatchString(variable):
		return asData
	case secretName.MatchString(variable):
		return asSecret
	case namingVariable.MatchString(variable):
		return asName
	}
	return asData
}

// variablesOf returns the variables that a word expands itself.
func variablesOf(word *syntax.Word) (names []string) {
	shell.Template(word, func(part syntax.WordPart) string {
		if p, ok := part.(*syntax.ParamExp); ok && p.Param != nil {
			names = append(names, p.Param.Value)
		}
		return ""
	})
	return names
}

// visit gives roles to the remaining words, and redacts each when it comes to it.
func (r *redactor) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.Assign:
		r.assignment(n)
	case *syntax.CaseClause:
		for _, item := range n.Items {
			r.give(r.comparedWith(n.Word), item.Patterns...)
		}
	case *syntax.WordIter:
		r.give(r.valueOf(n.Name.Value), n.Items...)
	case *syntax.BinaryTest:
		left, _ := n.X.(*syntax.Word)
		right, _ := n.Y.(*syntax.Word)
		r.test(left, n.Op.String(), right)
	case *syntax.Redirect:
		if n.Op == syntax.Hdoc || n.Op == syntax.DashHdoc {
			n.Op, n.Hdoc, n.Word = syntax.WordHdoc, nil, &syntax.Word{Parts: []syntax.WordPart{unknownPart()}}
		} else if n.Op != syntax.WordHdoc {
			r.give(asName, n.Word)
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		syntax.Walk(n, r.arithmetic)
	case *syntax.Word:
		if r.roles[n] == asCode {
			n.Parts = r.code(n)
			return false
		}
		n.Parts = r.parts(n.Parts, r.roles[n], false)
	}
	return true
}

// arithmetic keeps the names of the variables in an expression.
func (r *redactor) arithmetic(node syntax.Node) bool {
	word, ok := node.(*syntax.Word)
	if ok && syntax.ValidName(word.Lit()) {
		r.give(asName, word)
	}
	return !ok
}

func (r *redactor) assignment(a *syntax.Assign) {
	if a.Name == nil {
		return
	}
	to := r.valueOf(a.Name.Value)
	r.give(to, a.Value)
	if a.Array == nil {
		return
	}
	var words []*syntax.Word
	for _, e := range a.Array.Elems {
		if e.Value != nil {
			words = append(words, e.Value)
		}
	}
	switch {
	case to == asName && !a.Append:
		r.command(words)
	case to == asSecret:
		r.give(to, words...)
	}
}

// parameter gives a role to the operand of an expansion, in a word whose role is as.
func (r *redactor) parameter(p *syntax.ParamExp, as role) {
	if p.Param == nil || p.Exp == nil {
		return
	}
	to := r.valueOf(p.Param.Value)
	// A default takes the place of the whole word. An argument may be anything.
	isDefault, isArgument := p.Exp.Op <= syntax.AssignUnsetOrNull, !syntax.ValidName(p.Param.Value)
	inheritsRole := as != asData || isArgument
	if isDefault && to != asSecret && inheritsRole {
		to = as
	}
	r.give(to, p.Exp.Word)
}

var placeholder = regexp.MustCompile(`\$\{` + shell.UnknownVariable + `(\d+)\}`)

// code redacts a word that a shell will read as a script. Its expansions are
// set aside meanwhile.
func (r *redactor) code(word *syntax.Word) []syntax.WordPart {
	var expansions, parts []syntax.WordPart
	text := shell.Template(word, func(part syntax.WordPart) string {
		inner := &syntax.Word{Parts: []syntax.WordPart{part}}
		syntax.Walk(inner, r.visit)
		expansions = append(expansions, &syntax.DblQuoted{Parts: inner.Parts})
		return "${" + shell.UnknownVariable + strconv.Itoa(len(expansions)-1) + "}"
	})
	text = strings.TrimSpace((&redactor{depth: r.depth + 1}).redact(text))
	if text == "" {
		return []syntax.WordPart{&syntax.DblQuoted{Parts: []syntax.WordPart{unknownPart()}}}
	}
	numbers := placeholder.FindAllStringSubmatch(text, -1)
	for i, literal := range placeholder.Split(text, -1) {
		parts = append(parts, &syntax.SglQuoted{Value: strings.ReplaceAll(literal, "'", `'\''`)})
		if i == len(numbers) {
			break
		}
		if n, err := strconv.Atoi(numbers[i][1]); err == nil && n < len(expansions) {
			parts = append(parts, expansions[n])
		}
	}
	return parts
}
