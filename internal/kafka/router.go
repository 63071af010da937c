package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

const (
	// refreshEvery is for changes that no failed request reveals.
	refreshEvery = 30 * time.Second
	// refreshPause separates refreshes, and so paces everything that retries after one.
	refreshPause = 100 * time.Millisecond
	// hedgeAfter is how long one broker may take before the next is asked too.
	hedgeAfter = 250 * time.Millisecond
	// maxDoubts is how many answers in a row must turn a topic's leaders back
	// before that is believed, as it must be of a topic that was recreated.
	maxDoubts = 10
)

// routes is what a broker last said about the cluster. It never changes.
type routes struct {
	asked      topicSet
	brokers    []string
	controller string // takes requests that change topics
	topics     [topicCount]topicRoutes
	err        error         // why the latest refresh failed; the rest is then older
	started    time.Time     // when that refresh began
	replaced   chan struct{} // closed once there are newer routes
}

type topicRoutes struct {
	err      error
	leaders  []string // by partition; empty where there is none
	epochs   []int32  // by partition; each rises with a change of leader
	replicas int      // the most that any partition has
	doubts   int      // answers in a row that had an older epoch
}

// epoch makes a broker refuse a request if it knows of another leader, or not
// yet of this one. Without it, one that has lost the lead serves its own copy.
func (r *routes) epoch(p Partition) int32 {
	if epochs := r.topics[p.Topic].epochs; p.Number < len(epochs) {
		return epochs[p.Number]
	}
	return -1
}

// keepNewer undoes what t says from before old. A broker that was frozen or cut
// off still names itself as the leader, and its log ends too early.
func (t *topicRoutes) keepNewer(old topicRoutes) {
	for n := range min(len(t.epochs), len(old.epochs)) {
		if t.epochs[n] < old.epochs[n] && old.doubts < maxDoubts {
			t.leaders[n], t.epochs[n], t.doubts = old.leaders[n], old.epochs[n], old.doubts+1
		}
	}
}

func (r *routes) leader(p Partition) (string, error) {
	t := &r.topics[p.Topic]
	switch {
	case p.Number < len(t.leaders) && t.leaders[p.Number] != "":
		return t.leaders[p.Number], nil
	case r.err != nil:
		return "", r.err
	case t.err != nil:
		return "", t.err
	default:
		return "", fmt.Errorf("partition %s has no leader", p)
	}
}

// router keeps the routes current. It asks only about topics that have been
// used, since a role may have no rights on the others.
type router struct {
	c       *Cluster
	current atomic.Pointer[routes]
	used    atomic.Uint32 // a topicSet
	wanted  chan struct{}
	turn    atomic.Uint32
}

func newRouter(c *Cluster) *router {
	r := &router{c: c, wanted: make(chan struct{}, 1)}
	r.current.Store(&routes{replaced: make(chan struct{})})
	return r
}

// signal fills a channel of capacity one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// suspect asks for a refresh soon. It never blocks.
func (r *router) suspect() { signal(r.wanted) }

// use adds topics to those that refreshes ask about.
func (r *router) use(topics topicSet) {
	if !topicSet(r.used.Load()).has(topics) {
		r.used.Or(uint32(topics))
		r.suspect()
	}
}

// get returns routes that cover topics, waiting only on their first use.
func (r *router) get(ctx context.Context, topics topicSet) (*routes, error) {
	r.use(topics)
	return r.await(ctx, func(rt *routes) bool { return !rt.started.IsZero() && rt.asked.has(topics) })
}

// fresh returns routes asked for after the call began.
func (r *router) fresh(ctx context.Context) (*routes, error) {
	began := time.Now()
	rt, err := r.await(ctx, func(rt *routes) bool { return rt.started.After(began) })
	if err != nil {
		return nil, err
	}
	return rt, rt.err
}

func (r *router) await(ctx context.Context, good func(*routes) bool) (*routes, error) {
	for {
		rt := r.current.Load()
		if good(rt) {
			return rt, nil
		}
		r.suspect()
		select {
		case <-rt.replaced:
		case <-ctx.Done():
			return nil, withCause(ctx.Err(), rt.err)
		case <-r.c.ctx.Done():
			return nil, ErrClosed
		}
	}
}

func (r *router) run() {
	ctx := r.c.ctx
	tick := time.NewTicker(refreshEvery)
	defer tick.Stop()
	for {
		select {
		case <-r.wanted:
		case <-tick.C:
			r.c.pool.expire()
		case <-ctx.Done():
			return
		}
		old, next := r.current.Load(), r.refresh(ctx)
		r.current.Store(next)
		close(old.replaced)
		r.c.writer.rerouted(next)
		if r.c.sleep(ctx, refreshPause) != nil {
			return
		}
	}
}

func (r *router) refresh(ctx context.Context) *routes {
	next := *r.current.Load()
	next.started, next.replaced = time.Now(), make(chan struct{})
	next.asked = topicSet(r.used.Load())
	req := &metadata.Request{TopicNames: []string{}} // nil would mean every topic
	for _, t := range next.asked.list() {
		req.TopicNames = append(req.TopicNames, r.c.names[t])
	}
	reply, err := askAny(ctx, r, func(ctx context.Context, addr string) (*metadata.Response, error) {
		return call[*metadata.Response](ctx, r.c.pool, addr, connectTimeout, req)
	})
	if errors.Is(err, io.ErrUnexpectedEOF) && r.c.pool.sasl == nil {
		err = fmt.Errorf("%w (a listener that requires SASL also hangs up like this)", err)
	}
	if next.err = err; err == nil {
		r.read(reply, &next)
	}
	return &next
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func (r *router) read(reply *metadata.Response, into *routes) {
	addrs := map[int32]string{}
	into.brokers = nil
	for _, b := range reply.Brokers {
		addrs[b.NodeID] = hostPort(b.Host, b.Port)
		into.brokers = append(into.brokers, addrs[b.NodeID])
	}
	into.controller = cmp.Or(addrs[reply.ControllerID], r.c.cfg.Brokers[0])
	for _, topic := range reply.Topics {
		t, ok := r.c.topicNamed(topic.Name)
		if !ok {
			continue
		}
		found := topicRoutes{leaders: make([]string, len(topic.Partitions)), epochs: make([]int32, len(topic.Partitions))}
		if topic.ErrorCode != 0 {
			found.err = brokerError{kafkago.Error(topic.ErrorCode), topic.Name}
		}
		for _, p := range topic.Partitions {
			if p.PartitionIndex >= 0 && int(p.PartitionIndex) < len(found.leaders) {
				found.leaders[p.PartitionIndex], found.epochs[p.PartitionIndex] = addrs[p.LeaderID], p.LeaderEpoch
			}
			found.replicas = max(found.replicas, len(p.ReplicaNodes))
		}
		found.keepNewer(into.topics[t])
		into.topics[t] = found
	}
}

// askAny returns the first answer of any broker to a request that is safe to
// repeat. Calls start with different brokers, so that one that is cut off from
// the rest cannot keep giving old answers, and a mute one costs only hedgeAfter.
func askAny[T any](ctx context.Context, r *router, ask func(ctx context.Context, addr string) (T, error)) (T, error) {
	addrs := slices.Concat(r.c.cfg.Brokers, r.current.Load().brokers)
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	first := int(r.turn.Add(1) % uint32(len(addrs)))

	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, len(addrs))
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var failure answer
	for asked, failed := 0, 0; failed < len(addrs); {
		if asked < len(addrs) {
			addr := addrs[(first+asked)%len(addrs)]
			asked++
			asking.Go(func() {
				value, err := ask(ctx, addr)
				answers <- answer{value, err}
			})
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.value, nil
			}
			if failed++; failure.err == nil || !Transient(a.err) {
				failure = a
			}
		case <-time.After(hedgeAfter):
		}
	}
	return failure.value, failure.err
}
