// Package billing shows how a service tests its handler against a whole Kanca.
package billing

import (
	"context"
	"testing"

	kanca "github.com/kanca-dev/kanca/clients/go"
	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/kancatest"
)

func TestHandler(t *testing.T) {
	k := kancatest.Start(t, nil)
	k.CreateSubscription("billing", nil)
	k.Publish(&kancav1.Event{Type: "invoice.paid", ResourceId: "in_1", Payload: []byte(`{}`)})

	var paid string
	err := k.Client().Receive(t.Context(), "billing", func(_ context.Context, d *kanca.Delivery) error {
		paid = d.Event.ResourceId
		return nil
	}, &kanca.ReceiveOptions{Limit: 1})
	if err != nil || paid != "in_1" {
		t.Fatalf("got %q, %v; want in_1", paid, err)
	}
}
