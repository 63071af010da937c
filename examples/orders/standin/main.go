// Command standin plays Stripe's API for the orders example. It knows the payments under api/.
package main

import (
	"embed"
	"flag"
	"log"
	"net/http"
	"time"
)

//go:embed api
var answers embed.FS

func main() {
	listen := flag.String("listen", "127.0.0.1:8480", "address to listen on")
	flag.Parse()
	server := &http.Server{Addr: *listen, Handler: http.FileServerFS(answers), ReadHeaderTimeout: 5 * time.Second}
	log.Fatal(server.ListenAndServe())
}
