package index

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kanca-dev/kanca/internal/record"
)

// Pebble resumes a read or a write from where the last one ended, so a batch of events reads and
// writes its keys in their order.

type markKey struct {
	table     byte
	hash      record.Hash
	partition int
}

func (k markKey) key() key { return newKey(k.table).hash(k.hash).partition(k.partition) }

func (k markKey) compare(other markKey) int {
	return cmp.Or(int(k.table)-int(other.table), bytes.Compare(k.hash[:], other.hash[:]), k.partition-other.partition)
}

// loadMarks reads the marks of the pending events' ids, resources and objects.
func (a *eventAdder) loadMarks() {
	a.loaded = make(map[markKey]reader, 2*len(a.pending))
	for _, e := range a.pending {
		if e.stored == nil {
			continue
		}
		a.loaded[markKey{tableID, e.ID, e.Partition}] = nil
		if e.ResourceID != "" {
			a.loaded[markKey{tableObject, e.Resource, e.Partition}] = nil
		}
		if e.objectID != "" {
			a.loaded[markKey{tableObject, e.object(), e.Partition}] = nil
		}
	}
	// Most are new. Get would read a block of the lowest level to learn that; this asks its filter.
	it, err := a.index.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		a.index.fail(err)
		return
	}
	for _, k := range slices.SortedFunc(maps.Keys(a.loaded), markKey.compare) {
		if it.SeekPrefixGE(k.key()) {
			a.loaded[k] = append(reader{}, it.Value()...)
		}
		a.index.fail(it.Error())
	}
	a.index.fail(it.Close())
}

// findMark is Index.get for a mark.
func (a *eventAdder) findMark(k markKey, read func(reader)) bool {
	stored, loaded := a.loaded[k]
	if !loaded {
		return a.index.get(a.index.db, k.key(), read)
	}
	if stored != nil {
		read(stored)
	}
	return stored != nil
}

// sortingWriter holds back what is set until it commits.
type sortingWriter struct {
	writer
	data  []byte
	pairs []pair
}

// pair is where a key starts in sortingWriter.data, where its value does, and where that ends.
type pair struct{ key, value, end int }

func (w *sortingWriter) set(k key, v []byte) {
	at := len(w.data)
	w.data = append(append(w.data, k...), v...)
	w.pairs = append(w.pairs, pair{at, at + len(k), len(w.data)})
}

func (w *sortingWriter) commit() error {
	slices.SortFunc(w.pairs, func(a, b pair) int {
		// Of two values for one key, the later still wins.
		return cmp.Or(bytes.Compare(w.data[a.key:a.value], w.data[b.key:b.value]), a.key-b.key)
	})
	for _, p := range w.pairs {
		w.writer.set(w.data[p.key:p.value], w.data[p.value:p.end])
	}
	return w.writer.commit()
}
