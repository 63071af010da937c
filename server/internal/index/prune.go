package index

import (
	"context"
	"time"

	"github.com/kanca-dev/kanca/internal/record"
)

// pruneChunk is how many entries are pruned between chances for new events to be added.
const pruneChunk = 1000

// PruneEvents removes what the index knows of a partition's events below an offset. Give it the
// start of the log, so that the index stays what a rebuild would make.
func (x *Index) PruneEvents(ctx context.Context, below Place) {
	for ctx.Err() == nil && x.pruneEventChunk(below) == pruneChunk {
	}
}

func (x *Index) pruneEventChunk(below Place) (pruned int) {
	x.events.write.Lock()
	defer x.events.write.Unlock()
	w := x.newWriter()
	start := newKey(tableEntry).partition(below.Partition)
	var last Place
	for k, r := range x.scan(x.db, start, newKey(tableEntry).place(below)) {
		last = lastPlace(k)
		if e := r.entry(last); !e.Foreign() {
			x.pruneEntry(w, e)
		}
		if pruned++; pruned == pruneChunk {
			break
		}
	}
	if pruned > 0 {
		w.deleteRange(start, newKey(tableEntry).place(last).end())
	}
	if w.commit() != nil {
		return 0
	}
	return pruned
}

func (x *Index) pruneEntry(w writer, e *Entry) {
	// Sightings and objects both begin with the offset that last touched them.
	dropMark := func(table byte, name record.Hash) {
		k := markKey{table, name, e.Partition}.key()
		x.get(x.db, k, func(r reader) {
			if r.int() <= e.Offset {
				w.delete(k)
			}
		})
	}
	dropMark(tableID, e.ID)
	for _, alias := range e.aliases {
		dropMark(tableAlias, alias)
	}
	if e.objectID != "" {
		dropMark(tableObject, e.object())
	}
	if e.ResourceID != "" {
		dropMark(tableObject, e.Resource)
	}
	if e.Passed {
		w.delete(e.copyKey())
		return
	}
	for _, k := range e.searchKeys() {
		w.delete(k)
	}
	if e.ResourceID != "" {
		w.delete(e.timelineKey())
	}
}

// PruneLedger removes the history of events below an offset, and the ids of commands that have
// left the progress topic, whose first offset is given.
func (b *Book) PruneLedger(below Place, progressStart int64) {
	x := b.index
	x.progress.write.Lock()
	defer x.progress.write.Unlock()
	w, l := x.newWriter(), b.reader(below.Partition)
	w.deleteRange(l.key(tableStep), l.key(tableStep).number(below.Offset))
	w.deleteRange(l.key(tableExpired), l.key(tableExpired).number(below.Offset))
	w.deleteRange(l.key(tableSettled), l.key(tableSettled).number(b.ledgers[below.Partition].Floor))
	for k, r := range x.scan(x.db, l.key(tableCommand), l.key(tableCommand).end()) {
		if r.int() < progressStart {
			w.delete(k)
		}
	}
	_ = w.commit() // A failure is remembered.
}

// PruneCounts removes traffic counts from before one time, and rejections from before another.
// starts has the first offset of each events partition.
func (x *Index) PruneCounts(traffic, rejections time.Time, starts []int64) {
	w := x.newWriter()
	w.deleteRange(newKey(tableTraffic), newKey(tableTraffic).number(minuteOf(traffic)))
	w.deleteRange(newKey(tableRejectionCount), newKey(tableRejectionCount).number(minuteOf(rejections)))
	w.deleteRange(newKey(tableRejection), newKey(tableRejection).number(rejections.UnixNano()))
	w.deleteRange(newKey(tableRejectionSeen), newKey(tableRejectionSeen).number(rejections.UnixNano()))
	// Repeats are rare, so they are all looked at rather than found from their entries.
	for k := range x.scan(x.db, newKey(tableRepeat), newKey(tableRepeat).end()) {
		if p := lastPlace(k); p.Offset < starts[p.Partition] {
			w.delete(k)
		}
	}
	_ = w.commit() // A failure is remembered.
}
