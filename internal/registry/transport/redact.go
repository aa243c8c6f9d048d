package transport

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxReason is how many characters of a registry's own words are kept.
	maxReason = 400
	// secretRun is how many characters in a row a word must share with a credential
	// to count as an echo of it, even one that was cut short or escaped.
	secretRun = 12
	redacted  = "[redacted]"
)

// redact replaces the body of a refusal with the code and message of its first
// error, each one short line without the secrets, which a registry may echo.
func redact(resp *http.Response, secrets []string) {
	var body struct {
		Errors []struct {
			Code    string `json:"code"`
			Message string `json:"message"`
		} `json:"errors"`
	}
	var data []byte
	if json.NewDecoder(resp.Body).Decode(&body) == nil && len(body.Errors) > 0 {
		secrets = slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
		body.Errors = body.Errors[:1]
		first := &body.Errors[0]
		first.Code, first.Message = redactText(first.Code, secrets), redactText(first.Message, secrets)
		data, _ = json.Marshal(body)
	}
	discard(resp)
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
}

func redactText(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, redacted)
	}
	if runes := []rune(text); len(runes) > maxReason {
		text = string(runes[:maxReason]) + "..."
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	for i, word := range words {
		if slices.ContainsFunc(secrets, func(secret string) bool { return sharesRun(word, secret) }) {
			words[i] = redacted
		}
	}
	return strings.Join(words, " ")
}

func sharesRun(word, secret string) bool {
	for i := 0; i+secretRun <= len(word); i++ {
		if strings.Contains(secret, word[i:i+secretRun]) {
			return true
		}
	}
	return false
}
