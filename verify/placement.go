package verify

import "github.com/archcheck/archcheck/report"

// place works out which of its promised platforms each use is held to.
func (r *run) place(subjects []*subject) {
	for _, s := range subjects {
		for _, u := range s.uses {
			if u.held = u.promised; u.Platform != "" {
				u.held = []report.Platform{u.Platform}
			}
		}
	}
}
