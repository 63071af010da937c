package embedded

import (
	"context"
	"net"
	"sync"
)

// listener is one that the process can also connect to.
type listener interface {
	net.Listener
	dial(ctx context.Context) (net.Conn, error)
}

func listen(addr string) (listener, error) {
	if addr == "" {
		return &memoryListener{conns: make(chan net.Conn), closed: make(chan struct{})}, nil
	}
	l, err := net.Listen("tcp", addr)
	return tcpListener{l}, err
}

type tcpListener struct{ net.Listener }

func (l tcpListener) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
}

// memoryListener accepts connections that never leave the process.
type memoryListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *memoryListener) dial(ctx context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*memoryListener) Addr() net.Addr { return memoryAddr{} }

type memoryAddr struct{}

func (memoryAddr) Network() string { return "memory" }
func (memoryAddr) String() string  { return "embedded:9092" }
