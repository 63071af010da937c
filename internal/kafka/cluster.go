// Package kafka is Kanca's one way to Kafka: its topics, confirmed writes,
// reads and consumer groups. No other package imports kafka-go.
//
// It uses kafka-go's protocol, SASL and compression packages over connections
// of its own. kafka-go's Transport cannot interrupt a request or refresh its
// metadata when a leader moves, its decoder takes 64 KiB for every record
// batch, and its ConsumerGroup stops heartbeats while a member drains.
//
// All methods of Cluster are safe for concurrent use.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"golang.org/x/time/rate"
)

// Config says where the cluster is and what its topics must hold. A zero field
// takes the default named beside it.
type Config struct {
	// Brokers are the host:port addresses asked first. At least one is required.
	Brokers []string
	// Dial replaces TCP, as for the embedded broker.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// TLS turns TLS on. An empty ServerName means each broker's own host.
	TLS  *tls.Config
	SASL SASL

	Prefix       string // of topics and groups; "kanca"
	Partitions   int    // of the partitioned topics; 16
	CreateTopics bool   // lets EnsureTopics create topics and raise their limits
	Compression  string // none (the default), gzip, snappy, lz4 or zstd

	// ShortenRetention lets EnsureTopics lower a topic's retention. Only a process
	// that runs its own broker should: elsewhere one stale config would delete events.
	ShortenRetention bool

	// MaxEventBytes bounds the key plus value of an event record; 1,000,000.
	MaxEventBytes int
	// MinEventBytes is the least that EnsureTopics settles for when a topic cannot
	// be made to take MaxEventBytes; the same as MaxEventBytes.
	MinEventBytes int
	// MaxQueueBytes bounds what waits to be written; 64 MiB.
	MaxQueueBytes int

	Retention           time.Duration // how long events are deliverable; 14 days
	DedupWindow         time.Duration // the longest of any source; none
	DeadLetterRetention time.Duration // 30 days
	RejectionRetention  time.Duration // 3 days

	Logger *slog.Logger // discards
}

// SASL holds the credentials for the brokers. The zero value means no SASL.
type SASL struct {
	// Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, in either case.
	Mechanism string
	Username  string
	Password  string
}

const day = 24 * time.Hour

// validPrefix leaves room for a suffix within Kafka's 249 characters.
var validPrefix = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,200}$`)

func (cfg Config) withDefaults() Config {
	cfg.Prefix = cmp.Or(cfg.Prefix, "kanca")
	cfg.Partitions = cmp.Or(cfg.Partitions, 16)
	cfg.MaxEventBytes = cmp.Or(cfg.MaxEventBytes, smallRecordBytes)
	cfg.MinEventBytes = min(cmp.Or(cfg.MinEventBytes, cfg.MaxEventBytes), cfg.MaxEventBytes)
	cfg.MaxQueueBytes = cmp.Or(cfg.MaxQueueBytes, 64<<20)
	cfg.Retention = cmp.Or(cfg.Retention, 14*day)
	cfg.DeadLetterRetention = cmp.Or(cfg.DeadLetterRetention, 30*day)
	cfg.RejectionRetention = cmp.Or(cfg.RejectionRetention, 3*day)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return cfg
}

// Cluster is a client of one Kafka cluster and one topic prefix.
type Cluster struct {
	cfg     Config
	names   [topicCount]string
	numbers []int // 0 to Partitions-1
	codec   compress.Compression

	pool     *pool
	router   *router
	writer   *writer
	takes    [topicCount]atomic.Int64 // the largest record, as EnsureTopics found; 0 if unknown
	identity atomic.Pointer[string]
	warnings rate.Sometimes

	firstCreation atomic.Pointer[time.Time] // when it first tried to create topics

	ctx   context.Context // ends at Close
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Open checks cfg and returns a client. It connects only when first used.
func Open(cfg Config) (*Cluster, error) {
	cfg = cfg.withDefaults()
	switch {
	case len(cfg.Brokers) == 0:
		return nil, errors.New("kafka: no brokers given")
	case !validPrefix.MatchString(cfg.Prefix):
		return nil, fmt.Errorf("kafka: topic prefix %q must be 1 to 200 letters, digits, dots, hyphens or underscores", cfg.Prefix)
	case cfg.Partitions < 1:
		return nil, fmt.Errorf("kafka: partitions must be positive, got %d", cfg.Partitions)
	}
	c := &Cluster{cfg: cfg, warnings: rate.Sometimes{Interval: 10 * time.Second}}
	if err := c.codec.UnmarshalText([]byte(cmp.Or(cfg.Compression, "none"))); err != nil {
		return nil, fmt.Errorf("kafka: compression must be none, gzip, snappy, lz4 or zstd, got %q", cfg.Compression)
	}
	var err error
	if c.pool, err = newPool(cfg); err != nil {
		return nil, err
	}
	for t := range topicCount {
		c.names[t] = cfg.Prefix + "." + t.String()
	}
	for n := range cfg.Partitions {
		c.numbers = append(c.numbers, n)
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.router = newRouter(c)
	c.writer = newWriter(c)
	c.tasks.Go(c.router.run)
	return c, nil
}

// Close drops every connection. Calls still running fail with ErrClosed, so
// let writes finish and groups leave first.
func (c *Cluster) Close() {
	c.stop()
	c.pool.close()
	c.tasks.Wait()
}

// Partitions returns how many partitions Events, Progress and DeadLetters have.
func (c *Cluster) Partitions() int { return c.cfg.Partitions }

// PartitionOf returns the partition that the Java client would choose for key.
func (c *Cluster) PartitionOf(key []byte) int {
	return kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, c.numbers...)
}

// Ping asks a broker for the cluster's layout, and returns nil if one answers
// and every partition in use has a leader. If some events can still be stored,
// the error is ErrDegraded.
func (c *Cluster) Ping(ctx context.Context) error {
	routes, err := c.router.fresh(ctx)
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	var offline error
	working := false
	for _, p := range c.partitionsOf(routes.asked.list()...) {
		_, err := routes.leader(p)
		offline, working = cmp.Or(offline, err), working || err == nil && p.Topic == Events
	}
	switch {
	case offline == nil:
		return nil
	case working:
		return fmt.Errorf("%w: %w", ErrDegraded, offline)
	}
	return fmt.Errorf("kafka: %w", offline)
}

// warn logs trouble that is being retried, at most once in ten seconds.
func (c *Cluster) warn(doing string, err error) {
	if c.ctx.Err() == nil {
		c.warnings.Do(func() { c.cfg.Logger.Warn("Kafka request failed; retrying", "doing", doing, "error", err) })
	}
}
