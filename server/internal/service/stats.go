package service

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/server/internal/catalog"
	"github.com/kanca-dev/kanca/server/internal/index"
)

// maxDescribing bounds the subscriptions whose consumers are asked of Kafka at once.
const maxDescribing = 16

func (e *engine) describe(ctx context.Context, s *catalog.Subscription) *kancav1.Subscription {
	return e.describeAll(ctx, []*catalog.Subscription{s})[0]
}

func (e *engine) describeAll(ctx context.Context, subscriptions []*catalog.Subscription) []*kancav1.Subscription {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	described := make([]*kancav1.Subscription, len(subscriptions))
	var tasks errgroup.Group
	tasks.SetLimit(maxDescribing)
	for i, s := range subscriptions {
		tasks.Go(func() error {
			stats := e.stats(s)
			stats.Consumers, stats.ConsumerCount = e.hub.Consumers(ctx, s)
			described[i] = &kancav1.Subscription{
				Name: s.GetName(), Sources: s.GetSources(), Settings: s.GetSettings(), Paused: s.GetPaused(), Revision: s.GetNumber(),
				CreatedAt: s.GetCreatedAt(), UpdatedAt: s.GetUpdatedAt(), Group: e.Cluster.GroupName(s.GetName()), Stats: stats,
			}
			return nil
		})
	}
	_ = tasks.Wait() // None fails.
	return described
}

// stats are those that the index knows.
func (e *engine) stats(s *catalog.Subscription) *kancav1.SubscriptionStats {
	stats, book := &kancav1.SubscriptionStats{}, e.Index.Book(s.GetUid())
	var age time.Duration
	for p := range e.Cluster.Partitions() {
		lag := book.Lag(index.Place{Partition: p, Offset: math.MaxInt64})
		stats.LagEvents += lag.Events
		stats.Retrying += lag.Waits - lag.Held
		stats.DeadLetters += lag.Listed
		stats.Expired += lag.Expired
		stats.Partitions = append(stats.Partitions, &kancav1.PartitionStats{Partition: int32(p), Floor: lag.Floor, End: lag.End, LagEvents: lag.Events})
		if !lag.Oldest.IsZero() {
			age = max(age, time.Since(lag.Oldest))
		}
	}
	stats.LagAge = durationpb.New(age)
	return stats
}
