package index

import (
	"iter"

	"github.com/kanca-dev/kanca/internal/record"
	"github.com/kanca-dev/kanca/server/internal/delivery"
)

// View returns what a delivery.Machine reads of a partition. Use it only while the book is locked.
func (b *Book) View(partition int) delivery.View { return view{b.reader(partition), b.index} }

func (b *Book) reader(partition int) ledgerReader { return ledgerReader{b, partition, b.index.db} }

type view struct {
	ledgerReader
	index *Index
}

func (v view) Ledger() *delivery.Ledger { return v.book.ledgers[v.partition] }

// Seen allows for the moment in which the ledger has moved on and the partition's position has not.
func (v view) Seen() int64 { return max(v.index.Seen(v.partition), v.Ledger().Read) }

func (v view) End() int64 { return v.index.End(v.partition) }

func (v view) Timers(from delivery.Timer) iter.Seq[delivery.Timer] {
	return func(yield func(delivery.Timer) bool) {
		for k := range v.index.scan(v.from, v.key(tableTimer).number(from.Due).number(from.Offset), v.key(tableTimer).end()) {
			if !yield(delivery.Timer{Due: lastNumber(k[:len(k)-8]), Offset: lastNumber(k)}) {
				return
			}
		}
	}
}

func (v view) Events(from int64) iter.Seq[delivery.Event] {
	return func(yield func(delivery.Event) bool) {
		for k, r := range v.index.scanEntries(Place{v.partition, from}) {
			if !yield(r.event(lastNumber(k))) {
				return
			}
		}
	}
}

func (v view) Event(offset int64) (e delivery.Event, ok bool) {
	ok = v.index.get(v.from, newKey(tableEntry).place(Place{v.partition, offset}), func(r reader) { e = r.event(offset) })
	return e, ok
}

func (v view) Next(resource record.Hash, after int64) int64 {
	for k, r := range v.index.scanTimeline(resource, after+1) {
		if int(r.int()) == v.partition {
			return lastNumber(k)
		}
	}
	return delivery.None
}
