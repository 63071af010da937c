package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/deletegroups"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
)

// Committed is a group's position in one partition of the events topic.
type Committed struct {
	Offset   int64
	Metadata string // UTF-8, at most 4,096 bytes
}

// coordinator talks to the broker that manages one group.
type coordinator struct {
	c     *Cluster
	group string
	addr  atomic.Pointer[string] // nil until found, and after a failure
}

// GroupName returns the name of a subscription's consumer group.
func (c *Cluster) GroupName(subscription string) string { return c.cfg.Prefix + ".sub." + subscription }

func (c *Cluster) coordinatorOf(subscription string) *coordinator {
	return &coordinator{c: c, group: c.GroupName(subscription)}
}

func (co *coordinator) find(ctx context.Context) (string, error) {
	if addr := co.addr.Load(); addr != nil {
		return *addr, nil
	}
	addr, err := askAny(ctx, co.c.router, func(ctx context.Context, addr string) (string, error) {
		reply, err := call[*findcoordinator.Response](ctx, co.c.pool, addr, connectTimeout, &findcoordinator.Request{Key: co.group})
		if err != nil {
			return "", err
		}
		return hostPort(reply.Host, reply.Port), codeError(reply.ErrorCode, "")
	})
	if err == nil {
		co.addr.Store(&addr)
	}
	return addr, err
}

// askCoordinator makes one request. code picks the error code out of its reply.
func askCoordinator[Reply protocol.Message](
	ctx context.Context, co *coordinator, timeout time.Duration, req protocol.Message, code func(Reply) int16,
) (reply Reply, err error) {
	addr, err := co.find(ctx)
	if err != nil {
		return reply, err
	}
	if reply, err = call[Reply](ctx, co.c.pool, addr, timeout, req); err == nil {
		err = codeError(code(reply), "")
	}
	if err != nil && ctx.Err() == nil && Transient(err) {
		co.addr.Store(nil)
	}
	return reply, err
}

func (co *coordinator) commit(ctx context.Context, generation int32, member string, offsets map[int]Committed) error {
	if len(offsets) == 0 {
		return nil
	}
	topic := offsetcommit.RequestTopic{Name: co.c.names[Events]}
	for number, o := range offsets {
		topic.Partitions = append(topic.Partitions, offsetcommit.RequestPartition{
			PartitionIndex: int32(number), CommittedOffset: o.Offset, CommittedLeaderEpoch: -1, CommittedMetadata: o.Metadata,
		})
	}
	req := &offsetcommit.Request{
		GroupID: co.group, GenerationID: generation, MemberID: member, Topics: []offsetcommit.RequestTopic{topic},
	}
	err := co.c.retry(ctx, func() error {
		_, err := askCoordinator(ctx, co, requestTimeout, req, func(reply *offsetcommit.Response) int16 {
			for _, t := range reply.Topics {
				for _, p := range t.Partitions {
					if p.ErrorCode != 0 {
						return p.ErrorCode
					}
				}
			}
			return 0
		})
		return err
	})
	if outOfGeneration(err) {
		err = fmt.Errorf("%w: %w", ErrFenced, err)
	}
	if err != nil {
		return fmt.Errorf("kafka: commit for %s: %w", co.group, err)
	}
	return nil
}

func outOfGeneration(err error) bool {
	return isCode(err, kafkago.IllegalGeneration, kafkago.UnknownMemberId, kafkago.RebalanceInProgress, kafkago.GroupIdNotFound)
}

// CommitIdle commits for a subscription whose group has no members. If it has
// any, the error is ErrFenced.
func (c *Cluster) CommitIdle(ctx context.Context, subscription string, offsets map[int]Committed) error {
	return c.coordinatorOf(subscription).commit(ctx, -1, "", offsets)
}

// Committed returns a subscription's offsets, leaving out partitions that have none.
func (c *Cluster) Committed(ctx context.Context, subscription string) (map[int]Committed, error) {
	co := c.coordinatorOf(subscription)
	req := &offsetfetch.Request{
		GroupID: co.group,
		Topics:  []offsetfetch.RequestTopic{{Name: c.names[Events], PartitionIndexes: convert[int32](c.numbers)}},
	}
	offsets := map[int]Committed{}
	err := c.retry(ctx, func() error {
		_, err := askCoordinator(ctx, co, requestTimeout, req, func(reply *offsetfetch.Response) int16 {
			for _, t := range reply.Topics {
				for _, p := range t.Partitions {
					if p.ErrorCode != 0 {
						return p.ErrorCode
					}
					if p.CommittedOffset >= 0 {
						offsets[int(p.PartitionIndex)] = Committed{p.CommittedOffset, p.Metadata}
					}
				}
			}
			return reply.ErrorCode
		})
		return err
	})
	if err != nil && !errors.Is(err, kafkago.GroupIdNotFound) {
		return nil, fmt.Errorf("kafka: fetch offsets of %s: %w", co.group, err)
	}
	return offsets, nil
}

// DeleteGroup removes a subscription's group and offsets, if there are any.
// While the group has members, the error is ErrGroupActive.
func (c *Cluster) DeleteGroup(ctx context.Context, subscription string) error {
	co := c.coordinatorOf(subscription)
	req := &deletegroups.Request{GroupIDs: []string{co.group}}
	err := c.retry(ctx, func() error {
		_, err := askCoordinator(ctx, co, requestTimeout, req, func(reply *deletegroups.Response) (code int16) {
			for _, group := range reply.Responses {
				code = group.ErrorCode
			}
			return code
		})
		return err
	})
	switch {
	case err == nil || errors.Is(err, kafkago.GroupIdNotFound):
		return nil
	case errors.Is(err, kafkago.NonEmptyGroup):
		err = ErrGroupActive
	}
	return fmt.Errorf("kafka: delete %s: %w", co.group, err)
}

func convert[To, From int | int32](numbers []From) []To {
	out := make([]To, len(numbers))
	for i, n := range numbers {
		out[i] = To(n)
	}
	return out
}
