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
	"os"
	"os/exec"
	"path/filepath"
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
	certPEM, keyPEM string // on one line, as a properties file takes them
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
	line := func(kind string, der []byte) string {
		return strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", `\n`)
	}
	return identity{
		tls: &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			RootCAs:      roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
		},
		certPEM: line("CERTIFICATE", der),
		keyPEM:  line("PRIVATE KEY", keyDER),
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

func startSecuredApache(t *testing.T, id identity) kafkatest.Broker {
	const (
		plain = "org.apache.kafka.common.security.plain.PlainLoginModule required "
		scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	)
	b := kafkatest.StartApache(t, kafkatest.ApacheOptions{
		Properties: map[string]string{
			"listener.security.protocol.map":                      "CLIENT:SASL_SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"authorizer.class.name":                               "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":                                         "User:admin;User:ANONYMOUS", // The second is the broker itself.
			"sasl.enabled.mechanisms":                             "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.client.plain.sasl.jaas.config":         plain + `user_admin="admin-secret";`,
			"listener.name.client.scram-sha-256.sasl.jaas.config": scram,
			"listener.name.client.scram-sha-512.sasl.jaas.config": scram,
			"listener.name.client.ssl.client.auth":                "required",
			"ssl.keystore.type":                                   "PEM",
			"ssl.keystore.key":                                    id.keyPEM,
			"ssl.keystore.certificate.chain":                      id.certPEM,
			"ssl.truststore.type":                                 "PEM",
			"ssl.truststore.certificates":                         id.certPEM,
		},
		FormatArgs: []string{
			"--add-scram", "SCRAM-SHA-256=[name=kanca-edge,password=edge-secret]",
			"--add-scram", "SCRAM-SHA-512=[name=kanca-server,password=server-secret]",
		},
	}).Broker

	admin := kafkatest.WriteProperties(t, map[string]string{
		"security.protocol":              "SASL_SSL",
		"sasl.mechanism":                 "PLAIN",
		"sasl.jaas.config":               plain + `username="admin" password="admin-secret";`,
		"ssl.keystore.type":              "PEM",
		"ssl.keystore.key":               id.keyPEM,
		"ssl.keystore.certificate.chain": id.certPEM,
		"ssl.truststore.type":            "PEM",
		"ssl.truststore.certificates":    id.certPEM,
	})
	root := kafkatest.Root(t)
	setup := exec.CommandContext(t.Context(), filepath.Join(root, "deploy", "kafka-setup"), "--bootstrap-server", b.Brokers[0], "--command-config", admin)
	setup.Dir = root
	setup.Env = append(os.Environ(), "PREFIX="+b.Prefix, "PARTITIONS=4", "REPLICAS=1",
		"KAFKA_TOPICS=scripts/kafka tool topics", "KAFKA_ACLS=scripts/kafka tool acls")
	if out, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return b
}

func TestEachRoleWorksWithTheRightsOfTheSetupScript(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	b := startSecuredApache(t, id)
	testLogins(t, b, id)
	as := func(login kafka.SASL) *kafka.Cluster {
		cfg := b.Config()
		cfg.TLS, cfg.SASL, cfg.CreateTopics = id.tls, login, false
		cfg.MaxEventBytes, cfg.DedupWindow = 8<<20+64<<10, 7*24*time.Hour
		return open(t, cfg)
	}
	ctx := testContext(t)
	denied := func(_ any, err error) {
		t.Helper()
		if wantError(t, err, "Authorization Failed"); kafka.Transient(err) {
			t.Errorf("%v counts as transient", err)
		}
	}

	edge := as(edgeLogin)
	check(t, edge.EnsureTopics(ctx, kafka.Events, kafka.Rejections, kafka.Subscriptions))
	write(t, edge, events0, "event")
	write(t, edge, kafka.Partition{Topic: kafka.Rejections}, "rejection")
	check(t, edge.Ping(ctx))
	denied(edge.Read(ctx, events0, 0, 1))
	denied(edge.Write(ctx, messages(kafka.Partition{Topic: kafka.Progress}, "ack")...))
	denied(edge.Write(ctx, messages(kafka.Partition{Topic: kafka.Subscriptions}, "definition")...))
	denied(edge.Committed(ctx, "billing"))

	server := as(serverLogin)
	check(t, server.EnsureTopics(ctx, kafkatest.Topics...))
	denied(server.Write(ctx, messages(events0, "forged")...))
	from := map[kafka.Partition]int64{events0: 0, {Topic: kafka.Rejections}: 0}
	for _, topic := range []kafka.Topic{kafka.Progress, kafka.Subscriptions, kafka.DeadLetters} {
		from[kafka.Partition{Topic: topic}] = write(t, server, kafka.Partition{Topic: topic}, "record")[0]
	}
	records, _ := follow(t, server, from)
	for range from {
		receive(t, records)
	}
	_, err := server.OffsetsAt(ctx, kafka.Events, time.Now())
	check(t, err)
	m := join(t, server)
	offsets := map[int]kafka.Committed{0: {Offset: 1}}
	check(t, m.await(t, 4).Commit(ctx, offsets))
	m.leave()
	check(t, server.CommitIdle(ctx, "billing", offsets))
	_, err = server.Committed(ctx, "billing")
	check(t, err)
	check(t, server.DeleteGroup(ctx, "billing"))
}
