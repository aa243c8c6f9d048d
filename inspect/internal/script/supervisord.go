package script

import (
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/shell"
)

// Supervisord is what a file of supervisord's configuration starts.
// See http://supervisord.org/configuration.html.
type Supervisord struct {
	// Include holds the patterns of further files, from this one's folder.
	Include  []string  `json:"include,omitempty"`
	Programs []Program `json:"programs,omitempty"`
}

// Program is a section of it that is started with supervisord.
type Program struct {
	// Code is redacted shell code that does the same.
	Code string `json:"code"`
	User string `json:"user,omitempty"`
}

var (
	iniComment  = regexp.MustCompile(`(?m)^[#;].*|[ \t][#;].*|\r`)
	iniFold     = regexp.MustCompile(`\n[ \t]+`)
	iniSection  = regexp.MustCompile(`(?m)^\[`)
	iniSetting  = regexp.MustCompile(`(?m)^(\w+)[ \t]*[=:][ \t]*(.*?)[ \t]*$`)
	fromEnv     = regexp.MustCompile(`%\(ENV_(\w+)\)s`)
	otherFormat = regexp.MustCompile(`%\(\w+\)\d*[sd]`)
	envSetting  = regexp.MustCompile(`\w+=("[^"]*"|'[^']*'|[^,\s]*)`)
)

// readSupervisord returns nil for a file of another program.
func readSupervisord(text string) *Supervisord {
	if !strings.Contains(text, "[supervisord]") && !strings.Contains(text, "[program:") {
		return nil
	}
	text = iniFold.ReplaceAllString(iniComment.ReplaceAllString(text, ""), " ")
	text = fromEnv.ReplaceAllString(strings.ReplaceAll(text, "%(here)s/", ""), "$${$1}")
	text = otherFormat.ReplaceAllLiteralString(text, "${"+shell.UnknownVariable+"}")
	config := &Supervisord{}
	for _, section := range iniSection.Split(text, -1) {
		settings := map[string]string{}
		for _, m := range iniSetting.FindAllStringSubmatch(section, -1) {
			settings[m[1]] = m[2]
		}
		if strings.HasPrefix(section, "include]") {
			config.Include = strings.Fields(settings["files"])
		}
		starts := slices.Contains([]string{"", "true", "yes", "on", "1"}, strings.ToLower(settings["autostart"]))
		if !strings.HasPrefix(section, "program:") || !starts {
			continue
		}
		code := "export " + strings.Join(envSetting.FindAllString(settings["environment"], -1), " ") + "\n"
		if dir := settings["directory"]; dir != "" {
			code += "cd " + dir + "\n"
		}
		config.Programs = append(config.Programs, Program{Code: redact(code + "exec " + settings["command"]), User: settings["user"]})
	}
	return config
}
