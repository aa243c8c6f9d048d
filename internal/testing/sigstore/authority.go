package sigstore

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/digitorus/timestamp"
	ct "github.com/google/certificate-transparency-go"
	cttls "github.com/google/certificate-transparency-go/tls"
	ctx509 "github.com/google/certificate-transparency-go/x509"
	"github.com/google/certificate-transparency-go/x509util"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// issuer is a key with its certificate.
type issuer struct {
	key         Key
	certificate *x509.Certificate
}

func newAuthority() *issuer {
	a := &issuer{key: NewKey(), certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(1, 0, 0),
	}}
	a.certificate = a.issue(a.certificate, a.key.Public())
	return a
}

func (a *issuer) issue(template *x509.Certificate, key crypto.PublicKey) *x509.Certificate {
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key))))
}

// stamper returns a timestamp authority below a.
func (a *issuer) stamper() *issuer {
	key := NewKey()
	// RFC 3161 wants this usage marked critical, which the template's own field cannot do.
	usage := pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Critical: true,
		Value: must(asn1.Marshal([]asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 8}}))}
	return &issuer{key: key, certificate: a.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test timestamps"}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: a.certificate.NotBefore, NotAfter: a.certificate.NotAfter, ExtraExtensions: []pkix.Extension{usage},
	}, key.Public())}
}

// stamp returns an RFC 3161 timestamp of a signature.
func (a *issuer) stamp(signature []byte, at time.Time) []byte {
	sum := sha256.Sum256(signature)
	stamp := timestamp.Timestamp{HashAlgorithm: crypto.SHA256, HashedMessage: sum[:], Time: at, Policy: asn1.ObjectIdentifier{1, 2, 3}}
	return must(stamp.CreateResponseWithOpts(a.certificate, a.key, crypto.SHA256))
}

// certify returns a PEM certificate as Fulcio issues it, good for ten minutes.
// With logged it embeds the certificate log's promise.
func (s *Sigstore) certify(key crypto.PublicKey, identity, oidcIssuer string, at time.Time, logged bool) []byte {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(time.Now().UnixNano()), NotBefore: at.Add(-time.Minute), NotAfter: at.Add(9 * time.Minute),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		ExtraExtensions: []pkix.Extension{
			{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 1}, Value: []byte(oidcIssuer)},
			{Id: certificate.OIDIssuerV2, Value: must(asn1.MarshalWithParams(oidcIssuer, "utf8"))},
		},
	}
	if strings.Contains(identity, "://") {
		template.URIs = []*url.URL{must(url.Parse(identity))}
	} else {
		template.EmailAddresses = []string{identity}
	}
	if logged {
		template.ExtraExtensions = append(template.ExtraExtensions, s.promise(s.authority.issue(template, key), at))
	}
	return must(cryptoutils.MarshalCertificateToPEM(s.authority.issue(template, key)))
}

// promise returns the signed certificate timestamp of a draft, as an extension.
func (s *Sigstore) promise(draft *x509.Certificate, at time.Time) pkix.Extension {
	sct := ct.SignedCertificateTimestamp{LogID: ct.LogID{KeyID: [32]byte(s.certificateLog.id())}, Timestamp: uint64(at.UnixMilli())}
	entry := ct.LogEntry{Leaf: ct.MerkleTreeLeaf{TimestampedEntry: &ct.TimestampedEntry{
		EntryType:    ct.PrecertLogEntryType,
		PrecertEntry: &ct.PreCert{IssuerKeyHash: [32]byte(s.authority.key.id()), TBSCertificate: draft.RawTBSCertificate},
	}}}
	sct.Signature = ct.DigitallySigned{
		Algorithm: cttls.SignatureAndHashAlgorithm{Hash: cttls.SHA256, Signature: cttls.ECDSA},
		Signature: s.certificateLog.sign(must(ct.SerializeSCTSignatureInput(sct, entry))),
	}
	list := must(x509util.MarshalSCTsIntoSCTList([]*ct.SignedCertificateTimestamp{&sct}))
	return pkix.Extension{Id: asn1.ObjectIdentifier(ctx509.OIDExtensionCTSCT), Value: must(asn1.Marshal(must(cttls.Marshal(*list))))}
}

// IdentityToken returns a token for cosign's --identity-token. It is not signed:
// this authority takes a token's word.
func IdentityToken(email, oidcIssuer string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode(marshal(map[string]any{
		"iss": oidcIssuer, "sub": email, "email": email, "email_verified": true,
	})) + "." + encode([]byte("unsigned"))
}

func (s *Sigstore) serveCertificate(w http.ResponseWriter, req *http.Request) {
	var (
		request struct{ PublicKey struct{ Content []byte } }
		claims  struct{ Iss, Email string }
	)
	check(json.NewDecoder(req.Body).Decode(&request))
	check(json.Unmarshal(must(base64.RawURLEncoding.DecodeString(strings.Split(req.Header.Get("Authorization"), ".")[1])), &claims))
	key, err := cryptoutils.UnmarshalPEMToPublicKey(request.PublicKey.Content)
	if err != nil {
		key = must(x509.ParsePKIXPublicKey(request.PublicKey.Content))
	}
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(append(s.certify(key, claims.Email, claims.Iss, time.Now(), true), must(cryptoutils.MarshalCertificateToPEM(s.authority.certificate))...))
}
