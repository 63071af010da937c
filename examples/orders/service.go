package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	kanca "github.com/kanca-dev/kanca/clients/go"
	"github.com/kanca-dev/kanca/clients/go/inbox"
)

type service struct {
	db     *sql.DB
	client *kanca.Client
	inbox  *inbox.Inbox
}

type order struct {
	id       string
	amount   int64
	currency string
}

// handle checks a payment before it opens a transaction, so that no lock waits on the provider.
func (s *service) handle(ctx context.Context, d *kanca.Delivery) error {
	if d.Event.Type != "payment_intent.succeeded" {
		return nil
	}
	o, err := s.match(ctx, d.Event.Attributes)
	if err != nil {
		return err
	}
	paymentID, err := s.confirm(ctx, d, o)
	if err != nil {
		return err
	}
	result, err := s.markPaid(ctx, d, o, paymentID)
	if err != nil {
		return err
	}
	slog.InfoContext(ctx, "payment", "order", o.id, "inbox", result)
	return nil
}

// match finds the order that a payment names. A true signature says who sent the
// webhook, not that the buyer paid the right price, so the price is compared too.
func (s *service) match(ctx context.Context, payment map[string]string) (order, error) {
	o := order{id: payment["order_reference"]}
	if o.id == "" {
		return o, kanca.Permanent(errors.New("the payment names no order"))
	}
	err := s.db.QueryRowContext(ctx, `SELECT amount_minor, currency FROM orders WHERE id = $1`, o.id).Scan(&o.amount, &o.currency)
	if err != nil {
		// Even a missing order is retried: the webhook can outrun the checkout's own commit.
		return o, fmt.Errorf("read order %q: %w", o.id, err)
	}
	if payment["amount_minor"] != strconv.FormatInt(o.amount, 10) || !strings.EqualFold(payment["currency"], o.currency) {
		return o, kanca.Permanent(fmt.Errorf("the amount or currency is not that of order %q", o.id))
	}
	return o, nil
}

// confirm asks the provider itself, which a stolen webhook secret cannot fake, and returns the payment's id.
func (s *service) confirm(ctx context.Context, d *kanca.Delivery, o order) (string, error) {
	fetched, err := s.client.FetchResource(ctx, d)
	if errors.Is(err, kanca.ErrProviderNotFound) {
		return "", kanca.Permanent(err)
	}
	if err != nil {
		return "", err
	}
	var intent struct {
		ID       string `json:"id"`
		Status   string `json:"status"`
		Received int64  `json:"amount_received"`
		Currency string `json:"currency"`
		Metadata struct {
			OrderID string `json:"order_id"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(fetched.Body, &intent); err != nil {
		return "", fmt.Errorf("read the provider's answer: %w", err)
	}
	if intent.Status != "succeeded" || intent.Metadata.OrderID != o.id ||
		intent.Received != o.amount || !strings.EqualFold(intent.Currency, o.currency) {
		return "", kanca.Permanent(fmt.Errorf("the provider does not confirm that order %q is paid", o.id))
	}
	return intent.ID, nil
}

func (s *service) markPaid(ctx context.Context, d *kanca.Delivery, o order, paymentID string) (inbox.Result, error) {
	return s.inbox.Apply(ctx, d, func(ctx context.Context, tx *sql.Tx, _ *kanca.Delivery) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO payments VALUES ($1, $2, $3)`, o.id, paymentID, o.amount)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `UPDATE orders SET status = 'paid' WHERE id = $1`, o.id)
		return err
	})
}
