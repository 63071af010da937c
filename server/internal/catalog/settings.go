package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/server/internal/delivery"
)

// MaxDelay is the longest wait between two attempts.
const MaxDelay = 24 * time.Hour

const maxFilterBytes = 4096

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// CheckName judges a subscription's name, which is also part of its Kafka group's.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("must be 1 to 100 letters, digits, dots, hyphens and underscores, starting with a letter or digit, got %.120q", name)
	}
	return nil
}

// NewSettings fills in the defaults of a new subscription, and checks the result.
func NewSettings(given *kancav1.SubscriptionSettings) (*kancav1.SubscriptionSettings, error) {
	return Overlay(&kancav1.SubscriptionSettings{
		Filter:           new(""),
		MaxAttempts:      new(int32(25)),
		MinBackoff:       durationpb.New(min(time.Second, cmp.Or(given.GetMaxBackoff().AsDuration(), time.Second))),
		MaxBackoff:       durationpb.New(max(15*time.Minute, given.GetMinBackoff().AsDuration())),
		Lease:            durationpb.New(30 * time.Second),
		MaxBrokenStreams: new(max(50, 2*min(given.GetMaxAttempts(), 1000))),
		SkipStale:        new(false),
		HoldOnDeadLetter: new(false),
	}, given)
}

// Overlay returns the settings with the fields that a change sets, and checks the result.
func Overlay(base, change *kancav1.SubscriptionSettings) (*kancav1.SubscriptionSettings, error) {
	change = cmp.Or(change, &kancav1.SubscriptionSettings{})
	s := &kancav1.SubscriptionSettings{
		Filter:           new(strings.TrimSpace(*cmp.Or(change.Filter, base.Filter, new("")))),
		MaxAttempts:      cmp.Or(change.MaxAttempts, base.MaxAttempts),
		MinBackoff:       cmp.Or(change.GetMinBackoff(), base.GetMinBackoff()),
		MaxBackoff:       cmp.Or(change.GetMaxBackoff(), base.GetMaxBackoff()),
		Lease:            cmp.Or(change.GetLease(), base.GetLease()),
		MaxBrokenStreams: cmp.Or(change.MaxBrokenStreams, base.MaxBrokenStreams),
		SkipStale:        cmp.Or(change.SkipStale, base.SkipStale),
		HoldOnDeadLetter: cmp.Or(change.HoldOnDeadLetter, base.HoldOnDeadLetter),
	}
	return s, checkRanges(s)
}

func checkRanges(s *kancav1.SubscriptionSettings) error {
	return errors.Join(
		within("the length of filter", len(s.GetFilter()), 0, maxFilterBytes),
		within("max_attempts", s.GetMaxAttempts(), 1, 1000),
		within("min_backoff", s.GetMinBackoff().AsDuration(), time.Millisecond, MaxDelay),
		within("max_backoff (which cannot be below min_backoff)", s.GetMaxBackoff().AsDuration(), s.GetMinBackoff().AsDuration(), MaxDelay),
		within("lease", s.GetLease().AsDuration(), 100*time.Millisecond, time.Hour),
		within("max_broken_streams", s.GetMaxBrokenStreams(), 1, 10_000),
	)
}

func within[T cmp.Ordered](field string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("%s must be from %v to %v, got %v", field, low, high, value)
	}
	return nil
}

// Rules are the subscription's settings in the terms of the delivery rules.
func (s *Subscription) Rules() delivery.Settings {
	settings := s.GetSettings()
	return delivery.Settings{
		MaxAttempts: settings.GetMaxAttempts(), MaxBrokenStreams: settings.GetMaxBrokenStreams(),
		MinBackoff: settings.GetMinBackoff().AsDuration(), MaxBackoff: settings.GetMaxBackoff().AsDuration(),
		Lease: settings.GetLease().AsDuration(), HoldOnDeadLetter: settings.GetHoldOnDeadLetter(), Paused: s.GetPaused(),
	}
}
