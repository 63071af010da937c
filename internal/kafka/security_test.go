package kafka_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kanca-dev/kanca/internal/kafka"
	"github.com/kanca-dev/kanca/internal/kafkatest"
)

// identity is one self-signed certificate that serves as authority, broker and client.
type identity struct {
	tls             *tls.Config
	certPEM, keyPEM string
}

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return identity{
		tls: &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			RootCAs:      roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
		},
		certPEM: encode("CERTIFICATE", der),
		keyPEM:  encode("PRIVATE KEY", keyDER),
	}
}

var (
	adminLogin  = kafka.SASL{Mechanism: "plain", Username: "admin", Password: "admin-secret"}
	edgeLogin   = kafka.SASL{Mechanism: "SCRAM-SHA-256", Username: "kanca-edge", Password: "edge-secret"}
	serverLogin = kafka.SASL{Mechanism: "SCRAM-SHA-512", Username: "kanca-server", Password: "server-secret"}
)

// testLogins needs a broker that wants a client certificate and one of the three logins.
func testLogins(t *testing.T, b kafkatest.Broker, id identity) {
	ping := func(tls *tls.Config, login kafka.SASL) error {
		c := open(t, kafka.Config{Brokers: b.Brokers, TLS: tls, SASL: login})
		defer c.Close()
		return c.Ping(testContext(t))
	}
	for _, login := range []kafka.SASL{adminLogin, edgeLogin, serverLogin} {
		eventually(t, login.Username+" can log in", func() bool { return ping(id.tls, login) == nil })
		login.Password = "wrong-secret"
		err := ping(id.tls, login)
		if wantError(t, err, "SASL"); strings.Contains(err.Error(), login.Password) {
			t.Errorf("the error shows the password: %v", err)
		}
	}
	wantError(t, ping(id.tls, kafka.SASL{}), "SASL")
	wantError(t, ping(nil, adminLogin), "TLS")
	wantError(t, ping(&tls.Config{RootCAs: id.tls.RootCAs}, adminLogin), b.Brokers[0])
	err := ping(&tls.Config{Certificates: id.tls.Certificates}, adminLogin)
	if wantError(t, err, "certificate"); kafka.Transient(err) {
		t.Errorf("%v counts as transient", err)
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.TLS(id.tls), kfake.EnableSASL()}
	for _, login := range []kafka.SASL{adminLogin, edgeLogin, serverLogin} {
		options = append(options, kfake.Superuser(strings.ToUpper(login.Mechanism), login.Username, login.Password))
	}
	fake, err := kfake.NewCluster(options...)
	check(t, err)
	t.Cleanup(fake.Close)
	b := kafkatest.Broker{Brokers: fake.ListenAddrs()}
	testLogins(t, b, id)

	c := b.Open(t, func(cfg *kafka.Config) { cfg.TLS, cfg.SASL = id.tls, serverLogin })
	write(t, c, events0, "secret")
	wantValues(t, readAll(t, c, events0, 0), "secret")
	join(t, c).await(t, 4)
}
