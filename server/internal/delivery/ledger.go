package delivery

import (
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
)

// Tally is the fixed-size part of a Ledger.
type Tally struct {
	// Read is the progress offset after the last record applied, and ReadTime that record's time.
	Read, ReadTime int64
	// Term is the progress offset at which the current term began, or None.
	Term int64
	// Owner is the id of the claim that began the term, or 0 if a command did.
	Owner uint64
	// Sequence is that of the term's last batch.
	Sequence int64
	// Floor is the offset below which every event is settled.
	Floor int64
	// High is above every event that has had an outcome. Replayed is what it was at the last seek.
	High, Replayed int64
	// Waits counts the store's waits, and Held those that are held.
	Waits, Held int64
	// Listed counts the dead letters that are not being redriven.
	Listed int64
	// Expired counts the events that passed retention unsettled.
	Expired int64
}

// Ledger is the state of one subscription in one partition.
type Ledger struct {
	Tally
	settled *roaring64.Bitmap
}

// Change is what one progress record did.
type Change struct {
	// ID is the record's. Term and Sequence are a batch's.
	ID             uint64
	Term, Sequence int64
	// Counted is false for a record that was fenced or repeated.
	Counted bool
	// Affected is how many events a redeliver, redrive or discard applied to.
	Affected int
	// Due is the earliest due time that it set, or 0.
	Due int64
	// Freed are the held events that it settled.
	Freed []Wait
	// Expired is what it added to Tally.Expired.
	Expired int64
}

// NewLedger returns the ledger of a log with no records.
func NewLedger() *Ledger { return &Ledger{Tally: Tally{Term: None}, settled: roaring64.New()} }

// Restore adds offsets that were given to Store.AddSettled. Set the Tally first.
func (l *Ledger) Restore(settled []int64) {
	for _, offset := range settled {
		if offset >= l.Floor {
			l.settled.Add(uint64(offset))
		}
	}
}

// Settled reports whether the subscription is done with an event, extras aside. It is true of None.
func (l *Ledger) Settled(offset int64) bool {
	return offset < l.Floor || l.settled.Contains(uint64(offset))
}

// NextUnsettled returns the first offset, from the given one on, that is not Settled.
func (l *Ledger) NextUnsettled(offset int64) int64 {
	offset = max(offset, l.Floor)
	if !l.Settled(offset) {
		return offset
	}
	// A run of settled offsets ends where the count of them stops keeping pace.
	before := l.SettledBelow(offset)
	return offset + int64(sort.Search(int(l.settled.GetCardinality()), func(n int) bool {
		return l.SettledBelow(offset+int64(n)+1)-before <= int64(n)
	}))
}

// SettledBelow counts the settled events from the floor up to an offset.
func (l *Ledger) SettledBelow(offset int64) int64 {
	if offset <= 0 {
		return 0
	}
	return int64(l.settled.Rank(uint64(offset - 1)))
}

// Apply folds in the record at a progress offset. Origin is the first offset that this server read
// in the partition: a record whose writer had not seen that far depends on records that have aged
// out, and is passed. It is about events that aged out before it did.
func (l *Ledger) Apply(s Store, r *storedv1.Progress, offset, origin int64) Change {
	f := fold{Ledger: l, store: s, record: r, offset: offset, change: Change{ID: r.GetId()}}
	if offset < l.Read {
		return f.change
	}
	l.Read, l.ReadTime = offset+1, r.GetTime()
	if batch := r.GetBatch(); batch != nil {
		f.batch(batch)
	} else if r.GetSeen() >= origin {
		f.command()
	}
	if f.newlySettled = slices.DeleteFunc(f.newlySettled, func(o int64) bool { return o < l.Floor }); len(f.newlySettled) > 0 {
		l.Restore(f.newlySettled)
		s.AddSettled(f.newlySettled)
	}
	l.Expired += f.change.Expired
	return f.change
}

// fold is the application of one record.
type fold struct {
	*Ledger
	store        Store
	record       *storedv1.Progress
	offset       int64
	change       Change
	newlySettled []int64
}

func (f *fold) batch(b *storedv1.Batch) {
	f.change.Term, f.change.Sequence = b.GetTerm(), b.GetSequence()
	if b.GetTerm() > f.Term && b.GetTerm() < f.offset {
		// Its claim has aged out, or was passed. The writer saw it count.
		f.Term, f.Owner, f.Sequence = b.GetTerm(), unknownOwner, 0
	}
	if b.GetTerm() != f.Term || b.GetSequence() <= f.Sequence {
		return
	}
	f.change.Counted, f.Sequence = true, b.GetSequence()
	for _, outcome := range b.GetOutcomes() {
		applied := make([]int64, 0, len(outcome.GetOffsets()))
		for _, offset := range outcome.GetOffsets() {
			if f.outcome(offset, outcome) {
				applied = append(applied, offset)
			}
		}
		f.store.AddStep(outcome.GetStep(), applied)
	}
	f.raiseFloor(b.GetFloor())
}

const unknownOwner = ^uint64(0)

func (f *fold) outcome(offset int64, o *storedv1.Outcome) bool {
	w, waiting := f.wait(offset)
	if !waiting && f.Settled(offset) {
		return false
	}
	f.High = max(f.High, offset+1)
	step := o.GetStep()
	if waiting {
		f.deleteWait(w)
	}
	switch step.GetKind() {
	case stepFailed:
		w.Offset, w.Due, w.Cause = offset, max(o.GetDue(), 1), step.GetCause()
		w.Failures, w.BrokenStreams = o.GetFailures(), o.GetBrokenStreams()
		if w.Cause == causeFirst {
			w.Cause = causeRetry
		}
		f.putWait(w)
		return true
	case stepDead:
		f.removeLetter(offset)
		f.store.PutLetter(o)
		f.list(o, true)
		if o.GetLetter().GetHoldsResource() && !w.Extra {
			f.putWait(Wait{Offset: offset, Held: true, Resource: LetterResource(o)})
			return true
		}
	case stepAcked:
		if step.GetCause() == causeRedrive || step.GetCause() == causeReplay && f.Listed > 0 {
			f.removeLetter(offset)
		}
	default:
		if step.GetCause() == causeRedrive {
			f.removeLetter(offset)
		} else if step.GetSkipReason() == skipExpired && !w.Extra {
			f.change.Expired++
		}
	}
	if w.Extra {
		f.startNextExtra(w)
	} else {
		f.newlySettled = append(f.newlySettled, offset)
	}
	return true
}

func (f *fold) raiseFloor(floor int64) {
	if floor > f.Floor {
		f.settled.RemoveRange(uint64(f.Floor), uint64(floor))
		f.Floor = floor
	}
}

// wait spares the common case, in which nothing waits, a read of the store.
func (f *fold) wait(offset int64) (Wait, bool) {
	if f.Waits == 0 {
		return Wait{}, false
	}
	return f.store.Wait(offset)
}

func (f *fold) putWait(w Wait) {
	f.store.PutWait(w)
	f.Waits++
	if w.Held {
		f.Held++
	}
	if w.Due != 0 && (f.change.Due == 0 || w.Due < f.change.Due) {
		f.change.Due = w.Due
	}
}

func (f *fold) deleteWait(w Wait) {
	f.store.DeleteWait(w)
	f.Waits--
	if w.Held {
		f.Held--
	}
}

// now is the record's time as a due time, which is never 0.
func (f *fold) now() int64 { return max(f.record.GetTime(), 1) }

func (f *fold) startNextExtra(done Wait) {
	if next, ok := f.store.FirstExtra(done.Resource); ok && next.Due == 0 {
		f.deleteWait(next)
		next.Due = f.now()
		f.putWait(next)
	}
}

func (f *fold) list(dead *storedv1.Outcome, listed bool) {
	switch {
	case !f.store.ListLetter(dead, listed):
	case listed:
		f.Listed++
	default:
		f.Listed--
	}
}

func (f *fold) removeLetter(offset int64) {
	if dead := f.store.Letter(offset); dead != nil {
		f.list(dead, false)
		f.store.DeleteLetter(dead)
	}
}
