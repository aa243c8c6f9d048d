package check

import (
	"github.com/archcheck/archcheck/discover"
)

// operator is a ClusterServiceVersion with the images that it names.
type operator struct {
	*discover.Operator
	pulls []pull
}

// operators leaves out the images that never run, and samples and guesses.
func operators(subjects []*subject) []*operator {
	var list []*operator
	known := map[*discover.Operator]*operator{}
	for _, s := range subjects {
		if s.data() {
			continue
		}
		for _, u := range s.uses {
			if u.Operator == nil || u.Origin.Via.Weak() {
				continue
			}
			if known[u.Operator] == nil {
				known[u.Operator] = &operator{Operator: u.Operator}
				list = append(list, known[u.Operator])
			}
			known[u.Operator].pulls = append(known[u.Operator].pulls, pull{u, s})
		}
	}
	return list
}
