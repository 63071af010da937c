package admit

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Listener bounds open connections. At the bound, it makes room for a new one by closing the one that
// has waited longest for its sender; if all are being answered, it closes the new one.
type Listener struct {
	net.Listener
	limit   int
	dropped func()

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// NewListener bounds inner to limit connections, and calls dropped for each that it closes.
func NewListener(inner net.Listener, limit int, dropped func()) *Listener {
	return &Listener{Listener: inner, limit: limit, dropped: dropped, conns: map[*Conn]struct{}{}}
}

// Accept returns a [*Conn].
func (l *Listener) Accept() (net.Conn, error) {
	for {
		inner, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn := &Conn{Conn: inner, listener: l}
		if tcp, ok := inner.RemoteAddr().(*net.TCPAddr); ok {
			conn.Peer = tcp.AddrPort().Addr().Unmap().WithZone("")
		}
		conn.Waiting()
		victim := l.add(conn)
		if victim != nil {
			_ = victim.Close() // it is being discarded
			l.dropped()
		}
		if victim != conn {
			return conn, nil
		}
	}
}

// add tracks conn and returns the connection to close, if there are now too many.
func (l *Listener) add(conn *Conn) *Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = struct{}{}
	if len(l.conns) <= l.limit {
		return nil
	}
	victim := conn
	for other := range l.conns {
		if since := other.waitingSince.Load(); since != answering && since < victim.waitingSince.Load() {
			victim = other
		}
	}
	return victim
}

// Conn is a connection that knows whether it waits for its sender or for Kanca.
type Conn struct {
	net.Conn
	// Peer is the address at the other end.
	Peer netip.Addr

	listener     *Listener
	waitingSince atomic.Int64
}

const answering = -1

var epoch = time.Now()

// Answering protects the connection while a request that has arrived whole is handled.
func (c *Conn) Answering() { c.waitingSince.Store(answering) }

// Waiting ends the protection.
func (c *Conn) Waiting() { c.waitingSince.Store(int64(time.Since(epoch))) }

// Close frees the connection's place.
func (c *Conn) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.conns, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets net/http half-close after refusing a body, so that the sender can read the refusal
// before the connection is reset.
func (c *Conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
