package sigstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/go-openapi/runtime"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/rekor/pkg/types"
	_ "github.com/sigstore/rekor/pkg/types/dsse/v0.0.1" // the kinds of entry that cosign proposes
	_ "github.com/sigstore/rekor/pkg/types/hashedrekord/v0.0.1"
	"github.com/sigstore/rekor/pkg/util"
)

// canonical returns the body that Rekor stores for a proposed entry, and its leaf hash.
func canonical(proposed []byte) (body, leaf []byte) {
	entry := must(types.CreateVersionedEntry(must(models.UnmarshalProposedEntry(bytes.NewReader(proposed), runtime.JSONConsumer()))))
	body = must(types.CanonicalizeEntry(context.Background(), entry))
	sum := sha256.Sum256(append([]byte{0}, body...))
	return body, sum[:]
}

// record logs an entry. Each is a tree of its own, whose root is its leaf.
func (s *Sigstore) record(proposed []byte, at time.Time) (uuid string, entry *models.LogEntryAnon) {
	body, leaf := canonical(proposed)
	uuid = hex.EncodeToString(leaf)
	entry = &models.LogEntryAnon{
		Body: base64.StdEncoding.EncodeToString(body), IntegratedTime: new(at.Unix()),
		LogID: new(hex.EncodeToString(s.signingLog.id())), LogIndex: new(int64(1)),
	}
	// A map marshals in the canonical order.
	promise := marshal(map[string]any{"body": entry.Body, "integratedTime": entry.IntegratedTime, "logID": entry.LogID, "logIndex": entry.LogIndex})
	checkpoint := must(util.CreateAndSignCheckpoint(context.Background(), "localhost", 1, 1, leaf, s.signingLog.signer()))
	entry.Verification = &models.LogEntryAnonVerification{
		SignedEntryTimestamp: s.signingLog.sign(promise),
		InclusionProof: &models.InclusionProof{
			Checkpoint: new(string(checkpoint)), Hashes: []string{}, LogIndex: new(int64(0)), RootHash: &uuid, TreeSize: new(int64(1)),
		},
	}
	s.entries.Store(uuid, *entry)
	return uuid, entry
}

func (s *Sigstore) serveEntry(w http.ResponseWriter, req *http.Request) {
	uuid, entry := s.record(must(io.ReadAll(req.Body)), time.Now())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(marshal(models.LogEntry{uuid: *entry}))
}

func (s *Sigstore) serveSearch(w http.ResponseWriter, req *http.Request) {
	var query struct{ Entries []json.RawMessage }
	check(json.NewDecoder(req.Body).Decode(&query))
	found := []models.LogEntry{}
	for _, proposed := range query.Entries {
		_, leaf := canonical(proposed)
		if entry, ok := s.entries.Load(hex.EncodeToString(leaf)); ok {
			found = append(found, models.LogEntry{hex.EncodeToString(leaf): entry.(models.LogEntryAnon)})
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(marshal(found))
}
