package gate

import (
	"encoding/json"
	"fmt"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// ReadBaseline reads the JSON report of an earlier verify, from any release of
// archcheck up to this one, for [verify.Options].
func ReadBaseline(path string) (*report.Report, error) {
	text, err := document.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r report.Report
	err = json.Unmarshal(text, &r)
	switch {
	case r.SchemaVersion > report.SchemaVersion:
		return nil, fmt.Errorf("%s has schemaVersion %d: upgrade archcheck to read it", path, r.SchemaVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is not what archcheck verify -o json writes: %w", path, err)
	case r.SchemaVersion < 1 || r.Result == "":
		return nil, fmt.Errorf("%s is not what archcheck verify -o json writes: it has no verdict", path)
	}
	return &r, nil
}
