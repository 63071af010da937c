package index

import (
	"iter"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
	"github.com/kanca-dev/kanca/server/internal/delivery"
)

// MaxHistory is how many of an event's last steps are told.
const MaxHistory = 100

// Standing is where one event stands in one subscription.
type Standing struct {
	Settled bool
	// Wait is nil unless it is retrying, held or asked for again.
	Wait *delivery.Wait
	// Dead is its dead letter's outcome, if it has one, listed or being redriven.
	Dead *storedv1.Outcome
	// Expired says that the floor was moved past it because of retention.
	Expired bool
	History []*kancav1.Step
}

// Standing reads an event's standing as of one moment.
func (b *Book) Standing(at Place) Standing {
	b.Lock()
	defer b.Unlock()
	l, ledger := b.reader(at.Partition), b.ledgers[at.Partition]
	s := Standing{Settled: ledger.Settled(at.Offset), Dead: l.Letter(at.Offset), History: b.History(at)}
	if w, ok := l.Wait(at.Offset); ok {
		s.Wait = &w
	}
	for _, r := range b.index.scan(l.from, l.key(tableExpired).number(at.Offset+1), l.key(tableExpired).end()) {
		s.Expired = r.int() <= at.Offset
		break
	}
	return s
}

// Unsettled yields the places of a partition's unsettled events from an offset on.
func (b *Book) Unsettled(from Place) iter.Seq[Place] {
	return func(yield func(Place) bool) {
		for at := from; ; at.Offset++ {
			b.Lock()
			at.Offset = b.ledgers[at.Partition].NextUnsettled(at.Offset)
			b.Unlock()
			e := b.index.firstEntry(at)
			if e == nil || e.Offset == at.Offset && !e.Passed && !yield(at) {
				return
			}
			at.Offset = max(at.Offset, e.Offset-1)
		}
	}
}

// History returns an event's last steps, oldest first.
func (b *Book) History(at Place) (steps []*kancav1.Step) {
	prefix := b.prefix(tableStep, at.Partition).number(at.Offset)
	for _, r := range b.index.scanBack(prefix, prefix.end()) {
		step := &kancav1.Step{}
		b.index.fail(proto.Unmarshal(r, step))
		if steps = append(steps, step); len(steps) == MaxHistory {
			break
		}
	}
	slices.Reverse(steps)
	return steps
}

// Acked reports whether a subscription has ever acked an event.
func (x *Index) Acked(uid uint64, at Place) bool {
	return slices.ContainsFunc(x.Book(uid).History(at), func(s *kancav1.Step) bool {
		return s.GetKind() == kancav1.StepKind_STEP_KIND_ACKED
	})
}

// Waits yields a partition's waits from an offset on.
func (b *Book) Waits(from Place) iter.Seq[delivery.Wait] {
	return b.reader(from.Partition).waits(from.Offset, math.MaxInt64)
}

// Letter returns the DEAD outcome of an event whose dead letter is listed or being redriven, or nil.
func (b *Book) Letter(at Place) *storedv1.Outcome { return b.reader(at.Partition).Letter(at.Offset) }

// Redriving reports whether an event's dead letter is being redriven.
func (b *Book) Redriving(at Place) bool {
	w, _ := b.reader(at.Partition).Wait(at.Offset)
	return w.Cause == kancav1.DeliveryCause_DELIVERY_CAUSE_REDRIVE
}

// FindLetters returns the places of the events with an id that have a Letter.
func (b *Book) FindLetters(id record.Hash) (places []Place) {
	prefix := newKey(tableLetterID).id(b.uid).hash(id)
	for k := range b.index.scan(b.index.db, prefix, prefix.end()) {
		if places = append(places, lastPlace(k)); len(places) == maxFound {
			break
		}
	}
	return places
}

// Death is a place in the order in which events became dead letters.
type Death struct {
	// Time is in Unix milliseconds.
	Time int64
	Place
}

// Deaths yields the listed dead letters from the given one on.
func (b *Book) Deaths(from Death) iter.Seq[Death] {
	return func(yield func(Death) bool) {
		prefix := newKey(tableLetterList).id(b.uid)
		for k := range b.index.scan(b.index.db, prefix.then().number(from.Time).place(from.Place), prefix.end()) {
			if !yield(Death{lastNumber(k[:len(k)-placeSize]), lastPlace(k)}) {
				return
			}
		}
	}
}

// LastDeath is the Time of the latest listed dead letter, or 0.
func (b *Book) LastDeath() int64 {
	prefix := newKey(tableLetterList).id(b.uid)
	for k := range b.index.scanBack(prefix, prefix.end()) {
		return lastNumber(k[:len(k)-placeSize])
	}
	return 0
}

// Lag is how far a subscription is behind in a partition.
type Lag struct {
	delivery.Tally
	// Seen is the progress offset that the tally is good up to.
	Seen int64
	// Events counts the unsettled events from the floor up to End.
	End, Events int64
	// Oldest is when the first of them was received. It is zero if there is none.
	Oldest time.Time
}

// Lag measures up to an offset, or to the last indexed event if that comes first.
func (b *Book) Lag(upTo Place) Lag {
	x, p := b.index, upTo.Partition
	b.Lock()
	defer b.Unlock()
	ledger, h := b.ledgers[p], x.events.heads[p].Load()
	lag := Lag{Tally: ledger.Tally, Seen: b.View(p).Seen(), End: min(upTo.Offset, h.next)}
	if lag.Floor >= lag.End {
		return lag
	}
	passedBefore := func(offset int64) int64 {
		if e := x.firstEntry(Place{p, offset}); e != nil && e.Offset < h.next {
			return e.passedBefore
		}
		return h.passed
	}
	lag.Events = max(0, lag.End-lag.Floor-(passedBefore(lag.End)-passedBefore(lag.Floor))-ledger.SettledBelow(lag.End))
	if lag.Events == 0 {
		return lag
	}
	// The floor is an unsettled event, unless nobody has owned the partition since it was reached.
	looked := 0
	for e := range x.Entries(Place{p, lag.Floor}) {
		if looked++; !e.Foreign() {
			lag.Oldest = time.Unix(0, e.Received)
		}
		if !e.Passed && !ledger.Settled(e.Offset) || looked == 1000 {
			break
		}
	}
	return lag
}

// Blocker returns the first unsettled event of an entry's resource, if that is an earlier one.
func (b *Book) Blocker(e *Entry) *Entry {
	b.Lock()
	defer b.Unlock()
	ledger := b.ledgers[e.Partition]
	if ledger.Settled(e.Previous) {
		return nil
	}
	// Past a long run of settled events, the one just before it has to do.
	first, looked := e.Previous, 0
	for k := range b.index.scanTimeline(e.Resource, ledger.Floor) {
		if !ledger.Settled(lastNumber(k)) {
			first = lastNumber(k)
			break
		}
		if looked++; looked == 10_000 {
			break
		}
	}
	return b.index.Entry(Place{e.Partition, first})
}
