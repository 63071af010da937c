package delivery

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
)

// command folds in any record but a batch.
func (f *fold) command() {
	// A record that rests on the ledger as its writer saw it counts only in the term it saw.
	// That also disarms its repeats. Operators' commands count in any term, so they need their id.
	sawTerm := f.record.GetSeen() > f.Term
	switch c := f.record.GetChange().(type) {
	case *storedv1.Progress_Claim:
		if f.counts(sawTerm) {
			f.beginTerm(f.record.GetId())
		}
	case *storedv1.Progress_Expire:
		if f.counts(sawTerm && c.Expire.GetFrom() == f.Floor && c.Expire.GetTo() > f.Floor) {
			f.expire(c.Expire)
		}
	case *storedv1.Progress_Restate:
		if f.counts(sawTerm) {
			f.raiseFloor(c.Restate.GetFloor())
			f.Expired = max(f.Expired, c.Restate.GetExpired())
		}
	case *storedv1.Progress_Seek:
		if f.counts(f.firstSight()) {
			f.seek(max(c.Seek.GetOffset(), 0))
		}
	case *storedv1.Progress_Redeliver:
		if f.counts(len(c.Redeliver.GetResource()) == len(record.Hash{}) && f.firstSight()) {
			resource := record.Hash(c.Redeliver.GetResource())
			f.each(c.Redeliver.GetOffsets(), &kancav1.Step{Kind: kancav1.StepKind_STEP_KIND_REDELIVERY_ASKED},
				func(offset int64) bool { return f.queueExtra(offset, resource, causeReplay) })
		}
	case *storedv1.Progress_Redrive:
		if f.counts(f.firstSight()) {
			f.each(c.Redrive.GetOffsets(), &kancav1.Step{Kind: kancav1.StepKind_STEP_KIND_REDRIVEN}, f.redrive)
		}
	case *storedv1.Progress_Discard:
		if f.counts(f.firstSight()) {
			f.each(c.Discard.GetOffsets(), &kancav1.Step{Kind: stepSkipped, SkipReason: c.Discard.GetReason()}, f.discard)
		}
	}
}

func (f *fold) counts(ok bool) bool {
	f.change.Counted = ok
	return ok
}

func (f *fold) firstSight() bool { return f.store.FirstSight(f.record.GetId()) }

func (f *fold) beginTerm(owner uint64) { f.Term, f.Owner, f.Sequence = f.offset, owner, 0 }

// each applies a command to events in log order, and adds the step to those that it changed.
func (f *fold) each(offsets []int64, step *kancav1.Step, apply func(offset int64) bool) {
	var applied []int64
	for _, offset := range slices.Sorted(slices.Values(offsets)) {
		if offset >= 0 && apply(offset) {
			applied = append(applied, offset)
		}
	}
	step.Time, step.Actor = timestamppb.New(time.UnixMilli(f.record.GetTime())), f.record.GetActor()
	f.store.AddStep(step, applied)
	f.change.Affected = len(applied)
}

func (f *fold) seek(offset int64) {
	for w := range f.store.Waits(math.MaxInt64) {
		f.abandon(w)
	}
	f.settled.Clear()
	f.store.ClearSettled()
	f.Floor, f.Replayed = offset, f.High
	f.beginTerm(0)
}

func (f *fold) expire(e *storedv1.Expire) {
	for w := range f.store.Waits(e.GetTo()) {
		if !w.Extra {
			f.abandon(w)
		}
	}
	f.store.AddExpired(e.GetFrom(), e.GetTo())
	f.raiseFloor(e.GetTo())
	f.change.Expired = max(e.GetCount(), 0)
	f.beginTerm(0)
}

// abandon ends a wait with no outcome. A letter that was being redriven goes back on the list.
func (f *fold) abandon(w Wait) {
	f.deleteWait(w)
	if w.Cause != causeRedrive {
		return
	}
	if dead := f.store.Letter(w.Offset); dead != nil {
		f.list(dead, true)
	}
}

// queueExtra declines an event that is going to be delivered anyway.
func (f *fold) queueExtra(offset int64, resource record.Hash, cause kancav1.DeliveryCause) bool {
	if _, waiting := f.wait(offset); waiting || !f.Settled(offset) {
		return false
	}
	w := Wait{Offset: offset, Cause: cause, Extra: true, Resource: resource}
	if _, queued := f.store.FirstExtra(resource); !queued {
		w.Due = f.now()
	}
	f.putWait(w)
	return true
}

func (f *fold) redrive(offset int64) bool {
	dead := f.store.Letter(offset)
	if dead == nil {
		return false
	}
	if w, _ := f.wait(offset); w.Held {
		f.deleteWait(w)
		f.putWait(Wait{Offset: offset, Cause: causeRedrive, Due: f.now()})
	} else if !f.queueExtra(offset, LetterResource(dead), causeRedrive) {
		return false
	}
	f.list(dead, false)
	return true
}

func (f *fold) discard(offset int64) bool {
	w, _ := f.wait(offset)
	if w.Cause == causeRedrive || f.store.Letter(offset) == nil {
		return false
	}
	f.removeLetter(offset)
	if w.Held {
		f.deleteWait(w)
		f.newlySettled = append(f.newlySettled, offset)
		f.change.Freed = append(f.change.Freed, w)
	}
	return true
}
