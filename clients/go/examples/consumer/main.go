// Command consumer prints the events of the subscription billing.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	kanca "github.com/kanca-dev/kanca/clients/go"
)

func main() {
	client, err := kanca.Dial(os.Getenv("KANCA_SERVER"), nil)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = client.Receive(ctx, "billing", func(_ context.Context, d *kanca.Delivery) error {
		fmt.Println(d.Event.Type, d.Event.ResourceId)
		return nil
	}, nil)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
