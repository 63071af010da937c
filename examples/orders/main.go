// Command orders marks orders paid from Stripe's webhooks, exactly once.
// It reads DATABASE_URL, KANCA_SERVER and, if set, KANCA_TOKEN from the environment.
package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib"

	kanca "github.com/kanca-dev/kanca/clients/go"
	"github.com/kanca-dev/kanca/clients/go/inbox"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	url := os.Getenv("DATABASE_URL")
	if url == "" {
		return errors.New("set DATABASE_URL to the PostgreSQL database of the orders")
	}
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	db.SetMaxIdleConns(16) // One for each handler.

	client, err := kanca.Dial(os.Getenv("KANCA_SERVER"), &kanca.DialOptions{Token: os.Getenv("KANCA_TOKEN")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	s := &service{db: db, client: client, inbox: &inbox.Inbox{DB: db}}
	if err := s.inbox.CreateTables(ctx); err != nil {
		return err
	}
	return client.Receive(ctx, "orders", s.handle, nil)
}
