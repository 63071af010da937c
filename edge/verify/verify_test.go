package verify_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/kanca-dev/kanca/edge/verify"
)

// The secret has what JSON and YAML would escape, each in its own way.
const secret = "<a&b> \"ç\\n\t#: \u2028\x7f😀'"

func mac(text string) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(text))
	return h.Sum(nil)
}

// serve puts the middleware before a handler that echoes the body, under a prefix that is stripped.
func serve(t *testing.T, c verify.Config) *httptest.Server {
	t.Helper()
	c.Secrets = []string{"older", secret}
	v, err := verify.New(c)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.StripPrefix("/in", v.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "next(%s, %v)", body, err)
	}))))
	t.Cleanup(server.Close)
	return server
}

func send(t *testing.T, method, url string, body io.Reader, name, signature string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, body)
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set(name, signature)
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%d %s%s", resp.StatusCode, resp.Header.Get("Kanca-Reason"), reply)
}

func TestMiddleware(t *testing.T) {
	url := serve(t, verify.Config{Provider: "dropbox", MaxBody: 8}).URL + "/in/hook"
	for _, tc := range []struct{ method, query, body, signed, want string }{
		{"POST", "", "{ }\r\n", "{ }\r\n", "200 next({ }\r\n, <nil>)"},
		{"POST", "", "not json", "not json", "200 next(not json, <nil>)"},
		{"POST", "", "{}", "{ }", "401 signature_invalid"},
		{"POST", "", "123456789", "123456789", "413 body_too_large"},
		{"POST", "", "123456789", "12345678", "413 body_too_large"},
		{"PUT", "", "{}", "{}", "405 method_not_allowed"},
		{"GET", "", "{}", "{}", "405 method_not_allowed"},
		{"GET", "?challenge=42", "", "other", "200 42"},
	} {
		for _, body := range []io.Reader{strings.NewReader(tc.body), io.MultiReader(strings.NewReader(tc.body))} { // with a length, then chunked
			if got := send(t, tc.method, url+tc.query, body, "X-Dropbox-Signature", hex.EncodeToString(mac(tc.signed))); got != tc.want {
				t.Errorf("%s %q: got %q, want %q", tc.method, tc.body, got, tc.want)
			}
		}
	}
}

func TestSignedURL(t *testing.T) {
	const public = "https://hooks.example.com/square"
	direct, proxied := serve(t, verify.Config{Provider: "square"}), serve(t, verify.Config{Provider: "square", PublicURL: public})
	for _, tc := range []struct{ url, signed, want string }{
		{direct.URL + "/in/a?b=c", direct.URL + "/in/a?b=c", "200"},
		{direct.URL + "/in/a", public, "401"},
		{proxied.URL + "/in/a", public, "200"},
	} {
		signature := base64.StdEncoding.EncodeToString(mac(tc.signed + "{}"))
		if got := send(t, "POST", tc.url, strings.NewReader("{}"), "X-Square-Hmacsha256-Signature", signature); got[:3] != tc.want {
			t.Errorf("%s, signed as %s: got %q, want %s", tc.url, tc.signed, got, tc.want)
		}
	}
}

func TestLoadAndVerify(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kanca.yaml")
	t.Setenv("ACME_SECRET", secret)
	if err := os.WriteFile(path, []byte(`
sources:
  other: {provider: stripe, secrets: [{env: NOT_SET_AT_THE_GATEWAY}]}
  acme:
    secrets: [{env: ACME_SECRET}]
    verify: {algorithm: hmac-sha256, signature: "header('X-Signature')"}
    handshakes: [{when: "raw == 'ping'", unsigned: true}]
`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := verify.Load(path, "acne"); err == nil || !strings.Contains(err.Error(), "acme") {
		t.Errorf("an unknown source: %v", err)
	}
	v, err := verify.Load(path, "acme")
	if err != nil {
		t.Fatal(err)
	}
	request := func(body io.Reader) *http.Request {
		r := httptest.NewRequest(http.MethodPost, "/", body)
		r.Header.Set("X-Signature", hex.EncodeToString(mac("{}")))
		return r
	}
	good := request(strings.NewReader("{}"))
	if err := v.Verify(good); err != nil {
		t.Error(err)
	}
	if body, err := io.ReadAll(good.Body); string(body) != "{}" {
		t.Errorf("the body is now %q: %v", body, err)
	}
	for reason, body := range map[string]io.Reader{
		"signature_invalid": strings.NewReader("[]"),
		"signature_missing": strings.NewReader("ping"),
		"body_incomplete":   io.MultiReader(strings.NewReader("{}"), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		if refused, ok := errors.AsType[*verify.Error](v.Verify(request(body))); !ok || refused.Reason != reason {
			t.Errorf("got %v, want %s", refused, reason)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for want, c := range map[string]verify.Config{
		"needs a provider":         {},
		"secrets: is required":     {Provider: "stripe"},
		"empty":                    {Provider: "stripe", Secrets: []string{""}},
		"merchant_salt":            {Provider: "paytr", Secrets: []string{"a"}},
		"max_body":                 {Provider: "stripe", Secrets: []string{"a"}, MaxBody: -1},
		"every request would pass": {Provider: "mollie-classic"},
	} {
		if _, err := verify.New(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", c, err, want)
		}
	}
}
