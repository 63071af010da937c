package dispatch

import (
	"bytes"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/internal/expr"
	"github.com/kanca-dev/kanca/server/internal/catalog"
	"github.com/kanca-dev/kanca/server/internal/delivery"
	"github.com/kanca-dev/kanca/server/internal/index"
	"github.com/kanca-dev/kanca/server/internal/replica"
)

const (
	// A read of Kafka takes in the wanted events up to this many offsets ahead, within these sizes.
	maxGap                     = 512
	minReadAhead, maxReadAhead = 32 << 10, 1 << 20
	// A read for this many events is taken to be part of a backlog, and covers the next load too.
	backlogEvents, backlogReadAhead = 8, 256 << 10
)

// loader reads the events of one load, and judges whether the subscription wants each.
type loader struct {
	replica      *replica.Replica
	subscription *catalog.Subscription
	book         *index.Book
	delivery.Load
}

func (l loader) place(offset int64) index.Place {
	return index.Place{Partition: l.Partition, Offset: offset}
}

// plain reports whether an event goes out as it is stored, with nothing to decide.
func (l loader) plain(w delivery.Wanted) bool {
	settings := l.subscription.GetSettings()
	return settings.GetFilter() == "" && len(l.subscription.GetSources()) == 0 &&
		w.Size <= replica.MaxInlinePayload && w.Cause != kancav1.DeliveryCause_DELIVERY_CAUSE_REDRIVE &&
		(w.Newer == delivery.None || !settings.GetSkipStale())
}

// fromMemory returns the verdicts if they need no I/O and no parsing, and otherwise nil.
func (l loader) fromMemory() []delivery.Verdict {
	verdicts := make([]delivery.Verdict, len(l.Events))
	for i, w := range l.Events {
		if !l.plain(w) {
			return nil
		}
		body := l.replica.Cached(l.place(w.Offset))
		if body == nil {
			return nil
		}
		verdicts[i] = delivery.Verdict{Body: body, Freshness: w.Freshness, PossibleReplay: w.PossibleReplay}
	}
	return verdicts
}

func (l loader) run(ctx context.Context) ([]delivery.Verdict, error) {
	verdicts := make([]delivery.Verdict, len(l.Events))
	// An event shares its memory with its whole fetch. Scattered ones would keep a fetch each alive.
	scattered := l.Events[len(l.Events)-1].Offset-l.Events[0].Offset > int64(4*len(l.Events))
	for i, w := range l.Events {
		body := l.replica.Cached(l.place(w.Offset))
		var err error
		if body == nil {
			body, err = l.replica.ReadOrExhume(ctx, l.book, l.place(w.Offset), readAhead(l.Events[i:]))
		}
		if errors.Is(err, replica.ErrGone) {
			verdicts[i].Skip = kancav1.SkipReason_SKIP_REASON_EXPIRED
			continue
		} else if err != nil {
			return nil, err
		}
		if scattered {
			body = bytes.Clone(body)
		}
		if verdicts[i], err = l.judge(w, body); err != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

// readAhead estimates the bytes from the first event to the last one near it.
func readAhead(events []delivery.Wanted) int {
	first, span, bytes, count := events[0].Offset, int64(0), 0, 0
	for _, w := range events {
		if w.Offset-first > maxGap {
			break
		}
		span, bytes, count = w.Offset-first+1, bytes+w.Size+recordFraming, count+1
	}
	least := minReadAhead
	if count >= backlogEvents {
		least = backlogReadAhead
	}
	return min(max(int(span)*(bytes/count), least), maxReadAhead)
}

// recordFraming is about what Kafka adds to a record that is alone in its batch.
const recordFraming = 160

func (l loader) judge(w delivery.Wanted, body replica.Encoded) (delivery.Verdict, error) {
	v := delivery.Verdict{Body: body, Freshness: w.Freshness, PossibleReplay: w.PossibleReplay}
	if l.plain(w) && len(body) <= replica.MaxInlinePayload {
		return v, nil
	}
	event, err := body.Decode()
	if err != nil {
		return v, err
	}
	s, at := l.subscription, l.place(w.Offset)
	switch selected, err := l.selects(event); {
	case err != nil:
		return delivery.Verdict{FilterError: Clip(err.Error(), MaxReasonBytes)}, nil
	case !selected:
		return delivery.Verdict{Skip: kancav1.SkipReason_SKIP_REASON_FILTERED}, nil
	}
	if w.Cause == kancav1.DeliveryCause_DELIVERY_CAUSE_REDRIVE {
		if summary := l.book.Letter(at).GetLetter().GetEvent(); summary != nil {
			v.Freshness, v.PossibleReplay = summary.GetFreshness(), summary.GetPossibleReplay()
		}
		if l.replica.Index.Overtaken(s.GetUid(), at, event) {
			v.Freshness = kancav1.Freshness_FRESHNESS_STALE
		}
	} else if s.GetSettings().GetSkipStale() && !w.Extra && w.Newer != delivery.None && l.replica.Index.Acked(s.GetUid(), l.place(w.Newer)) {
		// The newer event came first, so it is settled. If it was filtered out or set aside, the
		// consumer has not seen it, and needs this one.
		return delivery.Verdict{Skip: kancav1.SkipReason_SKIP_REASON_STALE}, nil
	}
	if len(event.GetPayload()) > replica.MaxInlinePayload {
		event.Payload, v.External = nil, true
		v.Body, err = proto.Marshal(event)
	}
	return v, err
}

func (l loader) selects(e *kancav1.Event) (bool, error) {
	switch s := l.subscription; {
	case !s.Reads(e.GetSource()):
		return false, nil
	case s.Filter == nil:
		return true, s.FilterError
	default:
		return s.Filter.Match(expr.FilterInput{
			Source: e.GetSource(), Type: e.GetType(), ResourceID: e.GetResourceId(),
			Attributes: e.GetAttributes(), Payload: e.GetPayload(), ContentType: e.GetContentType(),
		})
	}
}
