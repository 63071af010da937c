package index

import (
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/internal/record"
	"github.com/kanca-dev/kanca/server/internal/delivery"
)

// Entry is all that the index keeps about a record of the events topic.
type Entry struct {
	delivery.Event
	Partition int
	// passedBefore counts the partition's earlier records that nobody gets, from wherever this
	// index began. Only differences mean anything.
	passedBefore int64

	// First is the offset of the event that a duplicate is a copy of. Otherwise it is Offset.
	First int64
	// ID is zero in a foreign record, of which nothing more is known.
	ID record.Hash
	// Received is in Unix nanoseconds.
	Received int64
	rank
	PayloadSize                               int
	Source, Type, ProviderEventID, ResourceID string
	// objectID is empty if it is the resource.
	objectID string
	aliases  []record.Hash
}

// Place is where its record is.
func (e *Entry) Place() Place { return Place{e.Partition, e.Offset} }

// Foreign reports whether the record was no event.
func (e *Entry) Foreign() bool { return e.ID == record.Hash{} }

// Summary is the entry in the API's terms.
func (e *Entry) Summary() *kancav1.EventSummary {
	s := &kancav1.EventSummary{
		Id: e.ID.String(), Source: e.Source, ProviderEventId: e.ProviderEventID, Type: e.Type, ResourceId: e.ResourceID,
		ReceivedAt: timestamppb.New(time.Unix(0, e.Received)), PayloadSize: int64(e.PayloadSize),
		Freshness: e.Freshness, PossibleReplay: e.PossibleReplay, Partition: int32(e.Partition), Offset: e.Offset,
	}
	if e.hasOccurred {
		s.OccurredAt = timestamppb.New(time.Unix(0, e.occurred))
	}
	return s
}

// encode puts first what delivery reads, and gives other offsets as distances back, which are short.
func (e *Entry) encode(v value) value {
	back := func(offset int64) int64 {
		if offset == delivery.None {
			return 0
		}
		return e.Offset - offset
	}
	v = v.bool(e.Passed).int(back(e.Previous)).int(back(e.Newer)).hash(e.Resource).int(int64(e.Size)).
		int(int64(e.Freshness)).bool(e.PossibleReplay).
		int(e.passedBefore).int(e.Offset - e.First).hash(e.ID).int(e.Received)
	v = e.rank.encode(v).int(int64(e.PayloadSize)).
		string(e.Source).string(e.Type).string(e.ProviderEventID).string(e.ResourceID).string(e.objectID)
	for _, alias := range e.aliases {
		v = v.hash(alias)
	}
	return v
}

func (r *reader) event(offset int64) delivery.Event {
	back := func() int64 {
		if distance := r.int(); distance != 0 {
			return offset - distance
		}
		return delivery.None
	}
	return delivery.Event{
		Offset: offset, Passed: r.bool(), Previous: back(), Newer: back(), Resource: r.hash(), Size: int(r.int()),
		Freshness: kancav1.Freshness(r.int()), PossibleReplay: r.bool(),
	}
}

func (r *reader) entry(p Place) *Entry {
	e := &Entry{
		Event: r.event(p.Offset), Partition: p.Partition,
		passedBefore: r.int(), First: p.Offset - r.int(), ID: r.hash(), Received: r.int(), rank: r.rank(),
		PayloadSize: int(r.int()),
		Source:      r.string(), Type: r.string(), ProviderEventID: r.string(), ResourceID: r.string(), objectID: r.string(),
	}
	for len(*r) > 0 {
		e.aliases = append(e.aliases, r.hash())
	}
	return e
}

// Entry returns the entry at a place, or nil.
func (x *Index) Entry(p Place) (e *Entry) {
	x.get(x.db, newKey(tableEntry).place(p), func(r reader) { e = r.entry(p) })
	return e
}

// Entries yields a partition's entries from an offset on.
func (x *Index) Entries(from Place) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for k, r := range x.scanEntries(from) {
			if !yield(r.entry(lastPlace(k))) {
				return
			}
		}
	}
}

func (x *Index) scanEntries(from Place) iter.Seq2[[]byte, reader] {
	return x.scan(x.db, newKey(tableEntry).place(from), newKey(tableEntry).partition(from.Partition).end())
}

func (x *Index) firstEntry(from Place) *Entry {
	for e := range x.Entries(from) {
		return e
	}
	return nil
}
