package delivery

import (
	"math"
	"slices"
	"time"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
)

// These bound what a subscription holds in memory beyond its streams' own limits.
const (
	// Loads start while less than this is ready to send.
	maxReadyEvents = 1024
	maxReadyBytes  = 4 << 20
	// Each partition has one load at a time, which ends at the event that reaches either limit.
	// Many partitions share allLoadBytes: loading far ahead pushes events out of the cache unsent.
	maxLoadEvents              = 256
	minLoadBytes, maxLoadBytes = 64 << 10, 512 << 10
	allLoadBytes               = 2 << 20
	// A partition picks nothing while this many outcomes wait for its next batch, or for burial.
	maxPartitionItems = 16384
	// maxSuccessors bounds the events that the partitions remember, in all, to spare themselves index reads.
	maxSuccessors = 16384
	// maxScan bounds the events that one step looks at in a partition, and so the step's length.
	maxScan = 1024

	loadRetry = 500 * time.Millisecond
)

// picker gathers one load.
type picker struct {
	*partition
	ledger *Ledger
	now    int64
	bytes  int
	// These are the partition's shares of the bounds.
	maxBytes, maxSuccessors int
}

// pick starts a load of the events that may go out next. Each of three kinds gets a share, so that
// neither a storm of retries nor a backlog starves the others.
func (m *Machine) pick(p *partition, now time.Time) {
	if p.tenure == nil || p.loading != nil || len(p.items) >= maxPartitionItems {
		return
	}
	if now.Before(p.loadsAfter) {
		m.wakeAt(p.loadsAfter)
		return
	}
	k := picker{partition: p, ledger: p.view.Ledger(), now: now.UnixMilli()}
	k.maxBytes = min(max(allLoadBytes/len(m.partitions), minLoadBytes), maxLoadBytes)
	k.maxSuccessors = maxSuccessors / len(m.partitions)
	k.takeDue()
	k.takeEligible()
	k.scan()
	if p.loading == nil {
		if p.cursor < p.view.End() || !p.eligible.IsEmpty() {
			m.wakeAt(now)
		} else if p.timer.Due != math.MaxInt64 {
			m.wakeAt(time.UnixMilli(p.timer.Due))
		}
		return
	}
	slices.SortFunc(p.loading, byOffset)
	p.loadID = m.newID()
	load := Load{ID: p.loadID, Partition: p.number, Events: make([]Wanted, len(p.loading))}
	for i, it := range p.loading {
		load.Events[i] = it.Wanted
	}
	m.effects.Loads = append(m.effects.Loads, load)
}

// room returns a test of whether one kind may take another event: always its first, and more while
// the load is below the given quarters of its limits.
func (k *picker) room(quarters int) func() bool {
	before, looked := len(k.loading), 0
	return func() bool {
		looked++
		return looked <= maxScan && (len(k.loading) == before ||
			len(k.loading) < maxLoadEvents*quarters/4 && k.bytes < k.maxBytes*quarters/4)
	}
}

func (k *picker) takeDue() {
	if k.timer.Due > k.now {
		return
	}
	room := k.room(1)
	from := k.timer
	k.timer = Timer{Due: math.MaxInt64}
	for t := range k.view.Timers(from) {
		if t.Due > k.now || !room() {
			k.timer = t
			return
		}
		k.admit(t.Offset, nil)
	}
}

func (k *picker) takeEligible() {
	for room := k.room(3); !k.eligible.IsEmpty() && room(); {
		offset := int64(k.eligible.Minimum())
		k.eligible.Remove(uint64(offset))
		if e, ok := k.known[offset]; ok {
			delete(k.known, offset)
			k.admit(offset, &e)
		} else {
			k.admit(offset, nil)
		}
	}
}

func (k *picker) scan() {
	end := k.view.End()
	if k.cursor >= end {
		return
	}
	room := k.room(4)
	for e := range k.view.Events(k.cursor) {
		if !room() {
			return
		}
		k.cursor = e.Offset + 1
		if e.Passed || k.ledger.Settled(e.Offset) {
			continue
		}
		k.open.Add(uint64(e.Offset))
		if k.ledger.Settled(e.Previous) {
			k.admit(e.Offset, &e)
			continue
		}
		k.followed.Add(uint64(e.Previous))
		if len(k.successors)+len(k.known) < k.maxSuccessors {
			k.successors[e.Previous] = e
		}
	}
	k.cursor = max(k.cursor, end)
}

// admit takes an event in hand, unless it already is, is done with, or has to wait.
func (k *picker) admit(offset int64, known *Event) {
	if k.items[offset] != nil {
		return
	}
	w, waiting := Wait{}, false
	if k.ledger.Waits > 0 {
		w, waiting = k.view.Wait(offset)
	}
	switch {
	case waiting && (w.Due == 0 || w.Due > k.now):
		if w.Due != 0 && w.Due <= k.timer.Due {
			k.timer = Timer{Due: w.Due} // The clock may have gone back since its timer was passed.
		}
		return
	case waiting:
	case k.ledger.Settled(offset):
		return
	case offset < k.ledger.Replayed:
		w.Cause = causeReplay
	default:
		w.Cause = causeFirst
	}
	var e Event
	if known != nil {
		e = *known
	} else if found, ok := k.view.Event(offset); ok {
		e = found
	} else if offset >= k.view.End() {
		return // The last owner's index was ahead of this one. The scan will come to it.
	} else {
		// It has left the index. Its dead letter may remain; if not, loading finds it expired.
		e = Event{Offset: offset, Previous: None, Newer: None, Resource: w.Resource}
	}
	if parked, busy := k.busy[e.Resource]; busy {
		if !slices.Contains(parked, offset) {
			k.busy[e.Resource] = append(parked, offset)
		}
		return
	}
	it := &item{
		Wanted: Wanted{Event: e, Cause: w.Cause, Extra: w.Extra}, partition: k.partition,
		failures: w.Failures, brokenStreams: w.BrokenStreams,
	}
	k.items[offset], k.busy[e.Resource] = it, nil
	k.loading = append(k.loading, it)
	k.bytes += e.Size
}

// Loaded answers a Load, with a verdict for each of its events.
func (m *Machine) Loaded(now time.Time, load Load, verdicts []Verdict) {
	p := m.loader(load)
	if p == nil {
		return
	}
	for i, it := range p.loading {
		v := verdicts[i]
		switch {
		case v.Skip != 0:
			m.decide(it, now, stepKey{kind: stepSkipped, cause: it.Cause, skip: v.Skip})
		case v.FilterError != "":
			m.fail(it, now, failure{kind: kancav1.Failure_FAILURE_FILTER_ERROR, reason: v.FilterError})
		default:
			it.verdict, it.Size = v, max(it.Size, len(v.Body))
			m.readyBytes += len(v.Body)
			if m.settings.suspect(it.brokenStreams) {
				m.suspects = append(m.suspects, it)
			} else {
				m.ready = append(m.ready, it)
			}
		}
	}
	p.loading = nil
}

// LoadFailed answers a Load that could not be done. It is asked for again shortly.
func (m *Machine) LoadFailed(now time.Time, load Load) {
	if p := m.loader(load); p != nil {
		p.cancelLoad()
		p.loadsAfter = now.Add(loadRetry)
	}
}

// loader returns the partition that is still waiting for a load, if any is.
func (m *Machine) loader(load Load) *partition {
	p := m.partition(load.Partition)
	if p == nil || p.tenure == nil || p.loading == nil || p.loadID != load.ID {
		return nil
	}
	return p
}

func (p *partition) cancelLoad() {
	if p.tenure == nil {
		return
	}
	for _, it := range p.loading {
		p.putBack(it)
	}
	p.loading = nil
}

// takeReady removes the loaded items that match, and returns them.
func (m *Machine) takeReady(match func(*item) bool) (taken []*item) {
	take := func(it *item) bool {
		if !match(it) {
			return false
		}
		m.readyBytes -= len(it.verdict.Body)
		taken = append(taken, it)
		return true
	}
	m.ready, m.suspects = slices.DeleteFunc(m.ready, take), slices.DeleteFunc(m.suspects, take)
	return taken
}
