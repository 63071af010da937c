package index

import (
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
	"github.com/kanca-dev/kanca/server/internal/delivery"
)

// ledgerReader reads the tables of one ledger.
type ledgerReader struct {
	book      *Book
	partition int
	from      pebble.Reader
}

func (l ledgerReader) key(table byte) key { return l.book.prefix(table, l.partition) }

func (l ledgerReader) Wait(offset int64) (w delivery.Wait, ok bool) {
	ok = l.book.index.get(l.from, l.key(tableWait).number(offset), func(r reader) { w = r.wait(offset) })
	return w, ok
}

func (l ledgerReader) waits(from, below int64) iter.Seq[delivery.Wait] {
	return func(yield func(delivery.Wait) bool) {
		for k, r := range l.book.index.scan(l.from, l.key(tableWait).number(from), l.key(tableWait).number(below)) {
			if !yield(r.wait(lastNumber(k))) {
				return
			}
		}
	}
}

func (l ledgerReader) Letter(offset int64) (dead *storedv1.Outcome) {
	l.book.index.get(l.from, l.key(tableLetter).number(offset), func(r reader) {
		dead = &storedv1.Outcome{}
		l.book.index.fail(proto.Unmarshal(r, dead))
	})
	return dead
}

func (r *reader) wait(offset int64) delivery.Wait {
	return delivery.Wait{
		Offset: offset, Due: r.int(), Cause: kancav1.DeliveryCause(r.int()), Failures: int32(r.int()), BrokenStreams: int32(r.int()),
		Held: r.bool(), Extra: r.bool(), Resource: r.hash(),
	}
}

// ledgerStore is the delivery.Store for the progress record at one offset.
type ledgerStore struct {
	ledgerReader
	w  writer
	at int64
}

func (s *ledgerStore) Waits(below int64) iter.Seq[delivery.Wait] { return s.waits(0, below) }

func (s *ledgerStore) PutWait(w delivery.Wait) {
	v := value{}.int(w.Due).int(int64(w.Cause)).int(int64(w.Failures)).int(int64(w.BrokenStreams)).bool(w.Held).bool(w.Extra)
	if w.Held || w.Extra {
		v = v.hash(w.Resource)
	}
	s.w.set(s.key(tableWait).number(w.Offset), v)
	for _, k := range s.waitKeys(w) {
		s.w.set(k, nil)
	}
}

func (s *ledgerStore) DeleteWait(w delivery.Wait) {
	s.w.delete(s.key(tableWait).number(w.Offset))
	for _, k := range s.waitKeys(w) {
		s.w.delete(k)
	}
}

// waitKeys are those by which a wait is found other than by its offset.
func (s *ledgerStore) waitKeys(w delivery.Wait) (keys []key) {
	if w.Due != 0 {
		keys = append(keys, s.key(tableTimer).number(w.Due).number(w.Offset))
	}
	if w.Extra {
		keys = append(keys, s.key(tableExtra).hash(w.Resource).number(w.Offset))
	}
	return keys
}

func (s *ledgerStore) FirstExtra(resource record.Hash) (delivery.Wait, bool) {
	prefix := s.key(tableExtra).hash(resource)
	for k := range s.w.index.scan(s.from, prefix, prefix.end()) {
		return s.Wait(lastNumber(k))
	}
	return delivery.Wait{}, false
}

// wellFormed reports whether an outcome has what the store and the fold rely on.
func wellFormed(o *storedv1.Outcome) bool {
	switch o.GetStep().GetKind() {
	case kancav1.StepKind_STEP_KIND_ACKED, kancav1.StepKind_STEP_KIND_FAILED, kancav1.StepKind_STEP_KIND_SKIPPED:
		return true
	case kancav1.StepKind_STEP_KIND_DEAD:
		return len(o.GetOffsets()) == 1 && o.GetLetter().GetEvent() != nil
	default:
		return false
	}
}

func (s *ledgerStore) letterPlace(dead *storedv1.Outcome) Place {
	return Place{s.partition, dead.GetOffsets()[0]}
}

func (s *ledgerStore) letterIDKey(dead *storedv1.Outcome) key {
	id, _ := record.ParseID(dead.GetLetter().GetEvent().GetId())
	return newKey(tableLetterID).id(s.book.uid).hash(id).place(s.letterPlace(dead))
}

func (s *ledgerStore) PutLetter(dead *storedv1.Outcome) {
	s.w.set(s.key(tableLetter).number(s.letterPlace(dead).Offset), s.marshal(dead))
	s.w.set(s.letterIDKey(dead), nil)
}

func (s *ledgerStore) DeleteLetter(dead *storedv1.Outcome) {
	s.w.delete(s.key(tableLetter).number(s.letterPlace(dead).Offset))
	s.w.delete(s.letterIDKey(dead))
}

func (s *ledgerStore) ListLetter(dead *storedv1.Outcome, listed bool) bool {
	k := newKey(tableLetterList).id(s.book.uid).number(dead.GetStep().GetTime().AsTime().UnixMilli()).place(s.letterPlace(dead))
	switch {
	case s.w.index.get(s.from, k, nil) == listed:
		return false
	case listed:
		s.w.set(k, nil)
	default:
		s.w.delete(k)
	}
	return true
}

func (s *ledgerStore) AddStep(step *kancav1.Step, offsets []int64) {
	v, prefix := s.marshal(step), s.key(tableStep)
	for _, offset := range offsets {
		s.w.set(prefix.number(offset).number(s.at), v) // Each key overwrites the last in prefix's spare room.
	}
}

func (s *ledgerStore) AddSettled(offsets []int64) {
	v, last := value{}, int64(0)
	for _, offset := range offsets {
		v, last = v.int(offset-last), offset
	}
	s.w.set(s.key(tableSettled).number(slices.Max(offsets)).number(s.at), v)
}

func (r *reader) offsets() (offsets []int64) {
	for offset := int64(0); len(*r) > 0; {
		offset += r.int()
		offsets = append(offsets, offset)
	}
	return offsets
}

func (s *ledgerStore) ClearSettled() {
	s.w.deleteRange(s.key(tableSettled), s.key(tableSettled).end())
}

func (s *ledgerStore) AddExpired(from, to int64) {
	s.w.set(s.key(tableExpired).number(to), value{}.int(from))
}

func (s *ledgerStore) FirstSight(id uint64) bool {
	k := s.key(tableCommand).id(id)
	if s.w.index.get(s.from, k, nil) {
		return false
	}
	s.w.set(k, value{}.int(s.at))
	return true
}

func (s *ledgerStore) marshal(m proto.Message) []byte {
	v, err := proto.Marshal(m)
	s.w.index.fail(err)
	return v
}
