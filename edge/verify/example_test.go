package verify_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/kanca-dev/kanca/edge/verify"
)

func ExampleVerifier_Middleware() {
	v, err := verify.New(verify.Config{Provider: "github", Secrets: []string{"my secret"}})
	if err != nil {
		log.Fatal(err)
	}
	gateway := v.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		fmt.Println("verified", string(body))
	}))

	// GitHub signs the first body. The second is a forgery with the same signature.
	mac := hmac.New(sha256.New, []byte("my secret"))
	mac.Write([]byte(`{"action":"opened"}`))
	for _, body := range []string{`{"action":"opened"}`, `{"action":"closed"}`} {
		r := httptest.NewRequest(http.MethodPost, "/hooks/github", strings.NewReader(body))
		r.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		w := httptest.NewRecorder()
		gateway.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Header()["Kanca-Reason"])
	}
	// Output:
	// verified {"action":"opened"}
	// 200 []
	// 401 [signature_invalid]
}
