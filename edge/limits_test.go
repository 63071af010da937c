package edge_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

func TestBodyLimit(t *testing.T) {
	t.Parallel()
	const limit = 20_000_000
	n := start(t, setup{acme: "max_body: 20MB"})
	want := map[string]string{}
	for _, chunked := range []bool{false, true} {
		for size, status := range map[int]int{16 << 10: 200, 2_000_000: 200, 5_000_000: 200, limit: 200, limit + 1: 413} {
			id := fmt.Sprint(size, chunked)
			body := eventOfSize(id, size)
			r := n.signed(secret, body)
			if chunked {
				r.ContentLength = -1
			}
			if n.expect(status, r); status == 200 {
				want[id] = body
			}
		}
	}
	events := stored(t, n.Kafka)
	for id, body := range want {
		if len(events[id]) == 0 || string(events[id][0].GetPayload()) != body {
			t.Errorf("event %s was not stored whole", id)
		}
	}
	if len(events) != len(want) {
		t.Errorf("%d events stored, want %d", len(events), len(want))
	}
	eventually(t, "the budget is free", func() bool { return n.metric("kanca_edge_in_flight_bytes") == 0 })
}

func head(length int) string {
	return fmt.Sprintf("POST /hooks/acme HTTP/1.1\r\nHost: edge\r\nContent-Length: %d\r\n\r\n", length)
}

// answer returns what arrives before the edge closes the connection.
func answer(t *testing.T, conn net.Conn) string {
	t.Helper()
	text, err := io.ReadAll(conn)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // a read's own error
		t.Fatal("the edge kept the connection open")
	}
	return string(text)
}

func TestOversizedAndSlowRequestsAreCutOff(t *testing.T) {
	t.Parallel()
	n := start(t, setup{edge: "read_timeout: 2s"})
	cases := map[net.Conn]string{
		n.dial("POST /hooks/acme HTTP/1.1\r\nHost: edge\r\n"): "",
		n.dial(head(100) + "{"):                               "HTTP/1.1 408",
		n.dial(head(1 << 40)):                                 "HTTP/1.1 413",
		n.dial("POST /hooks/acme HTTP/1.1\r\nHost: edge\r\nX: " + strings.Repeat("x", 40<<10) + "\r\n"): "HTTP/1.1 431",
	}
	for conn, want := range cases {
		if got := answer(t, conn); !strings.HasPrefix(got, want) {
			t.Errorf("got %.60q, want %q", got, want)
		}
	}
}

func TestStalledBodiesGiveWayToAPromptOne(t *testing.T) {
	t.Parallel()
	const size = 500_000
	n := start(t, setup{edge: "max_in_flight: 1MiB, read_timeout: 5m", acme: "max_body: 500KB"})
	oldest := n.dial(head(size) + strings.Repeat("x", size-1))
	eventually(t, "one body is held", func() bool { return n.metric("kanca_edge_in_flight_bytes") > 0.9*size })
	n.dial(head(size) + strings.Repeat("x", size-1))
	eventually(t, "the budget is used up", func() bool { return n.metric("kanca_edge_in_flight_bytes") > 1.9*size })

	n.expect(200, n.signed(secret, eventOfSize(1, size)))
	if got := answer(t, oldest); !strings.HasPrefix(got, "HTTP/1.1 503") || !strings.Contains(got, "Retry-After") {
		t.Errorf("the stalled sender got %q", got)
	}
	if got := n.metric("kanca_edge_in_flight_bytes"); got > 1<<20 {
		t.Errorf("%v bytes in flight", got)
	}
}

func TestSilentConnectionsGiveWayToAPromptOne(t *testing.T) {
	t.Parallel()
	n := start(t, setup{edge: "max_connections: 8, read_timeout: 5m"})
	oldest := n.dial("POST")
	for range 20 {
		n.dial(head(100))
	}
	n.expect(200, n.signed(secret, event(1)))
	if got := answer(t, oldest); got != "" {
		t.Errorf("the oldest connection got %q", got)
	}
	if got := n.metric("kanca_edge_connections_dropped_total"); got != 14 {
		t.Errorf("%v connections dropped, want 14 of 22", got)
	}
}
