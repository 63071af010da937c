package index

import (
	"slices"
	"time"

	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
)

// maxReceipts bounds the times of receipt that an id remembers.
const maxReceipts = 8

// sighting is what is remembered of an event id or an alias in a partition.
type sighting struct {
	// touched is the last record that had it. It is pruned with that record.
	touched int64
	// first is the event that its latest record is, or is a copy of.
	first int64
	// latest is the latest receipt of any record that had it, duplicate or not, in Unix nanoseconds.
	latest int64
	// receipts are an id's most recent ones. They tell a request that an edge wrote twice from
	// one that the provider sent twice.
	receipts []int64
}

func (s *sighting) encode(v value) value {
	v = v.int(s.touched).int(s.touched - s.first).int(s.latest)
	for _, received := range s.receipts {
		v = v.int(s.latest - received)
	}
	return v
}

func (r *reader) sighting() *sighting {
	s := &sighting{touched: r.int()}
	s.first, s.latest = s.touched-r.int(), r.int()
	for len(*r) > 0 {
		s.receipts = append(s.receipts, s.latest-r.int())
	}
	return s
}

// within is false of a sighting that has just been made up for a new key.
func (s *sighting) within(window time.Duration, of *Entry) bool {
	return s.latest != 0 && of.Received-s.latest <= int64(window)
}

func (s *sighting) note(e *Entry) {
	s.touched, s.first, s.latest = e.Offset, e.First, max(s.latest, e.Received)
}

// deduplicate marks an entry that repeats an earlier record. It reports whether the entry is the
// same request over again, written twice because Kafka's answer to an edge was lost.
func (a *eventAdder) deduplicate(e *Entry, window time.Duration, aliases []*storedv1.Alias) (resent bool) {
	byID := a.sighting(tableID, e.ID, e.Partition)
	if resent = slices.Contains(byID.receipts, e.Received); resent || byID.within(window, e) {
		e.Passed, e.First = true, byID.first
	} else if byID.latest != 0 {
		a.set(newKey(tableRepeat).hash(e.ID).place(Place{e.Partition, byID.first}), nil)
	}
	seen := []*sighting{byID}
	for _, alias := range aliases {
		if len(alias.GetKey()) != len(record.Hash{}) {
			continue
		}
		e.aliases = append(e.aliases, record.Hash(alias.GetKey()))
		s := a.sighting(tableAlias, record.Hash(alias.GetKey()), e.Partition)
		seen = append(seen, s)
		switch {
		case e.Passed || !s.within(min(alias.GetWindow().AsDuration(), window), e):
		case alias.GetEffect() == storedv1.AliasEffect_ALIAS_EFFECT_DROP:
			e.Passed, e.First = true, s.first
		case alias.GetEffect() == storedv1.AliasEffect_ALIAS_EFFECT_FLAG_REPLAY:
			e.PossibleReplay = true
		}
	}
	for _, s := range seen {
		s.note(e)
	}
	if !resent {
		byID.receipts = append(byID.receipts[max(0, len(byID.receipts)+1-maxReceipts):], e.Received)
	}
	return resent
}

func (a *eventAdder) sighting(table byte, hash record.Hash, partition int) *sighting {
	k := markKey{table, hash, partition}
	s := a.sightings[k]
	if s == nil {
		if !a.findMark(k, func(r reader) { s = r.sighting() }) {
			s = &sighting{}
		}
		a.sightings[k] = s
	}
	return s
}
