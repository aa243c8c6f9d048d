package remedy

import (
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
)

func TestString(t *testing.T) {
	base := Say("Add %s:", "it")
	steps := base.Run("archcheck", "fix", "a b").Run("cosign", "sign").Say("Or write:").Show("a:", "  b: 1").WithFlags([]string{"--insecure"})
	const want = "Add it:\n  archcheck fix 'a b' --insecure\n  cosign sign\nOr write:\n  a:\n    b: 1"
	if got := steps.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := base.String(); got != "Add it:" {
		t.Errorf("adding to a remedy changed it to %q", got)
	}
}

func TestInputAddsNoLineAndNoCommand(t *testing.T) {
	for _, input := range []string{"", "  id", "a\n  id", "a\r  id", "a\u2028  id", "a; id", "$(id)", "`id`", "it's", "*", "~", "#", `a\`} {
		lines := strings.Split(Say("%s is wrong:", input).Run("tool", input).Show(input).String(), "\n")
		if len(lines) != 3 || strings.HasPrefix(lines[0], " ") || strings.ContainsAny(strings.Join(lines, ""), "\r\u2028") {
			t.Fatalf("%q gives %q", input, lines)
		}
		if words, err := shellwords.Parse(lines[1]); err != nil || !slices.Equal(words, []string{"tool", oneLine(input)}) {
			t.Errorf("a shell reads %s as %q (%v)", lines[1], words, err)
		}
	}
}
