package kancatest_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	kanca "github.com/kanca-dev/kanca/clients/go"
	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/kancatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// receive returns the types of the next n events of one resource.
func receive(t *testing.T, k *kancatest.Kanca, n int) (types []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := k.Client().Receive(ctx, "billing", func(_ context.Context, d *kanca.Delivery) error {
		types = append(types, d.GetEvent().GetType())
		return nil
	}, &kanca.ReceiveOptions{Limit: n, Concurrency: 1})
	if err != nil {
		t.Fatal(err)
	}
	return types
}

func TestPublishedEventsArriveOnceAndInOrder(t *testing.T) {
	k := kancatest.Start(t, nil)
	k.CreateSubscription("billing", nil)
	created := &kancav1.Event{ProviderEventId: "evt_1", Type: "created", ResourceId: "order/1"}
	if first, second := k.Publish(created), k.Publish(created); first != second {
		t.Errorf("copies got the ids %s and %s", first, second)
	}
	k.Publish(&kancav1.Event{Type: "paid", ResourceId: "order/1"})
	if got, want := receive(t, k, 2), []string{"created", "paid"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestProductionConfigStaysInsideTheTest(t *testing.T) {
	t.Setenv("STRIPE_SECRET", "whsec_test")
	k := kancatest.Start(t, &kancatest.Options{Config: `
kafka: {brokers: ["127.0.0.1:1"], create_topics: false}
edge: {listen: "0.0.0.0:443", tls: {cert: absent.pem, key: absent.key}}
sources:
  stripe: {provider: stripe, secrets: [{env: STRIPE_SECRET}]}
`})
	k.CreateSubscription("billing", nil)
	k.Send("stripe", []byte(`{"id":"evt_1","type":"invoice.paid","created":1700000000,"data":{"object":{"id":"in_1","object":"invoice"}}}`), nil)
	if got, want := receive(t, k, 1), []string{"invoice.paid"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
