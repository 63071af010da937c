// Package refusal accounts for refused requests. Every one is counted; a bounded sample is kept in
// detail. Both go to the rejections topic from a goroutine of their own, so that refusing stays cheap.
package refusal

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
)

const (
	// Burst is how many refusals of one source and reason are sampled before the rate applies.
	Burst = 50
	// MaxBody is the most of a body that a sample keeps. With recordBytes it keeps a record under the
	// 1 MiB that Kafka takes by default.
	MaxBody     = 512 << 10
	recordBytes = 256 << 10

	// However long a flood lasts and however many kinds it has, what it writes must not fill a disk:
	// strangers' samples share floodKinds times the rate of one kind, and records are paced.
	floodKinds     = 5
	recordBurst    = 100
	recordInterval = 2 * time.Second

	queueLength  = 1000
	queueBytes   = 8 << 20
	gather       = 200 * time.Millisecond
	writeTimeout = 2 * time.Second
	logInterval  = 10 * time.Second
)

// Reason is why a request was refused.
type Reason = kancav1.RejectionReason

// Name returns the reason as metrics and logs spell it, such as "signature_invalid".
func Name(reason Reason) string {
	return strings.ToLower(strings.TrimPrefix(reason.String(), "REJECTION_REASON_"))
}

// Status returns the HTTP status that goes with a reason.
func Status(reason Reason) int {
	switch reason {
	case kancav1.RejectionReason_REJECTION_REASON_SIGNATURE_MISSING,
		kancav1.RejectionReason_REJECTION_REASON_SIGNATURE_INVALID,
		kancav1.RejectionReason_REJECTION_REASON_TIMESTAMP_INVALID:
		return http.StatusUnauthorized
	case kancav1.RejectionReason_REJECTION_REASON_BODY_MALFORMED:
		return http.StatusBadRequest
	case kancav1.RejectionReason_REJECTION_REASON_ADDRESS_NOT_ALLOWED:
		return http.StatusForbidden
	case kancav1.RejectionReason_REJECTION_REASON_SOURCE_UNKNOWN:
		return http.StatusNotFound
	case kancav1.RejectionReason_REJECTION_REASON_METHOD_NOT_ALLOWED:
		return http.StatusMethodNotAllowed
	case kancav1.RejectionReason_REJECTION_REASON_BODY_INCOMPLETE:
		return http.StatusRequestTimeout
	case kancav1.RejectionReason_REJECTION_REASON_BODY_TOO_LARGE:
		return http.StatusRequestEntityTooLarge
	case kancav1.RejectionReason_REJECTION_REASON_ENCODING_UNSUPPORTED:
		return http.StatusUnsupportedMediaType
	case kancav1.RejectionReason_REJECTION_REASON_RATE_LIMITED:
		return http.StatusTooManyRequests
	default:
		return http.StatusServiceUnavailable
	}
}

// Sample is one refusal in detail. It owns everything it refers to.
type Sample struct {
	*kancav1.Rejection
	// Diagnose, if set, runs off the request path and gives Rejection.Diagnosis.
	Diagnose func() string
	// Bytes is the memory that the sample and Diagnose hold.
	Bytes int64
}

// Tally counts the refusals of one source for one reason.
type Tally struct {
	ledger  *Ledger
	key     tallyKey
	unsent  atomic.Int64
	sampler *rate.Limiter
	logger  rate.Sometimes
}

type tallyKey struct {
	source string
	reason Reason
}

// Count counts a refusal, and reports whether the caller should pass it to [Ledger.Keep]. Each tally
// samples at its own rate, so that a flood of one kind hides no other, and no flood a verified request.
func (t *Tally) Count(verified bool) (sample bool) {
	if t.unsent.Add(1) == 1 {
		t.ledger.wake()
	}
	return t.sampler.Allow() && (verified || t.ledger.strangers.Allow())
}

// Ledger gathers refusals and writes them out.
type Ledger struct {
	write func(context.Context, []byte) error
	rate  rate.Limit
	log   *slog.Logger

	strangers, records *rate.Limiter

	work    chan struct{}
	queue   chan Sample
	queued  atomic.Int64 // bytes
	tallies sync.Map     // tallyKey to *Tally

	// unconfirmed is written again unchanged until Kafka confirms it, so that readers can tell a
	// repeat. Meanwhile counts go on adding up, and samples stop at the queue's bounds.
	unconfirmed []byte
}

// NewLedger returns a ledger that samples perMinute refusals of each source and reason, and hands
// encoded records to write.
func NewLedger(perMinute float64, write func(context.Context, []byte) error, log *slog.Logger) *Ledger {
	return &Ledger{
		write: write, rate: rate.Limit(perMinute / 60), log: log,
		strangers: rate.NewLimiter(rate.Limit(floodKinds*perMinute/60), queueLength),
		records:   rate.NewLimiter(rate.Every(recordInterval), recordBurst),
		work:      make(chan struct{}, 1), queue: make(chan Sample, queueLength),
	}
}

// Tally returns the tally of a source and reason, the same one every time.
func (l *Ledger) Tally(source string, reason Reason) *Tally {
	key := tallyKey{source, reason}
	t, ok := l.tallies.Load(key)
	if !ok {
		t, _ = l.tallies.LoadOrStore(key, &Tally{
			ledger: l, key: key, sampler: rate.NewLimiter(l.rate, Burst), logger: rate.Sometimes{Interval: logInterval},
		})
	}
	return t.(*Tally)
}

// Keep queues a sample without blocking, or drops it if the queue is full.
func (l *Ledger) Keep(s Sample) {
	if l.queued.Add(s.Bytes) <= queueBytes {
		select {
		case l.queue <- s:
			l.wake()
			return
		default:
		}
	}
	l.queued.Add(-s.Bytes)
}

func (l *Ledger) wake() {
	select {
	case l.work <- struct{}{}:
	default:
	}
}

// Run writes records until ctx ends, and then makes one attempt at what is left.
func (l *Ledger) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-l.work:
		case <-ctx.Done():
		}
		select {
		case <-time.After(max(gather, l.records.Reserve().Delay())):
		case <-ctx.Done():
		}
		if !l.flush(ctx) {
			l.wake()
		}
	}
}

// flush reports whether Kafka confirmed everything that had gathered. One timeout covers it all.
func (l *Ledger) flush(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	for fresh := false; !fresh || len(l.queue) > 0; {
		if fresh = l.unconfirmed == nil; fresh {
			l.unconfirmed = l.nextRecord()
		}
		if l.unconfirmed != nil && l.write(ctx, l.unconfirmed) != nil {
			return false
		}
		l.unconfirmed = nil
	}
	return true
}

// nextRecord takes the counts and as many samples as fit, or returns nil if there is nothing to say.
func (l *Ledger) nextRecord() []byte {
	rec := &storedv1.RejectionRecord{Format: record.Format, Id: rand.Uint64(), Time: timestamppb.Now()}
	for size := 0; size < recordBytes && len(rec.Samples) < queueLength && len(l.queue) > 0; {
		sample := l.finish(<-l.queue)
		rec.Samples = append(rec.Samples, sample)
		size += proto.Size(sample)
	}
	for _, value := range l.tallies.Range {
		t := value.(*Tally)
		if n := t.unsent.Swap(0); n > 0 {
			rec.Counts = append(rec.Counts, &kancav1.RejectionCount{Source: t.key.source, Reason: t.key.reason, Count: n})
		}
	}
	if len(rec.Counts)+len(rec.Samples) == 0 {
		return nil
	}
	out, err := proto.Marshal(rec)
	if err != nil {
		l.log.Error("cannot encode rejections", "error", err)
		return nil
	}
	return out
}

// finish diagnoses a sample, makes its text safe to store, and now and then logs it.
func (l *Ledger) finish(s Sample) *kancav1.Rejection {
	defer l.queued.Add(-s.Bytes)
	if s.Diagnose != nil {
		s.Diagnosis = s.Diagnose()
	}
	s.Detail, s.Diagnosis = clip(s.Detail, 512), clip(s.Diagnosis, 512)
	s.UserAgent, s.ContentType = clip(s.UserAgent, 160), clip(s.ContentType, 80)
	l.Tally(s.Source, s.Reason).logger.Do(func() {
		attrs := []any{"source", s.Source, "reason", Name(s.Reason), "detail", s.Detail, "remote", s.RemoteAddress}
		if s.Diagnosis != "" {
			attrs = append(attrs, "diagnosis", s.Diagnosis)
		}
		l.log.Warn("refusing requests", attrs...)
	})
	return s.Rejection
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "?")
}
