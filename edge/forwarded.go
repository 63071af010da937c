package edge

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// sender returns the nearest address that is not a trusted proxy. Each proxy appends its peer to
// X-Forwarded-For, so anything further left is the sender's own claim. An entry that is no address
// gives the zero Addr, which no allow-list holds.
func (x *exchange) sender() netip.Addr {
	addr := x.conn.Peer
	for _, line := range slices.Backward(x.r.Header["X-Forwarded-For"]) {
		for _, hop := range slices.Backward(strings.Split(line, ",")) {
			if !within(x.routes.proxies, addr) {
				return addr
			}
			addr = parseHop(strings.TrimSpace(hop))
		}
	}
	return addr
}

func parseHop(text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text) // zero if this fails too
		addr = withPort.Addr()
	}
	return addr.Unmap()
}

// url returns the URL that the sender used, as far as it can be known; some providers sign it.
func (x *exchange) url() string {
	scheme, host, target := "http", x.r.Host, x.r.RequestURI
	if x.r.TLS != nil {
		scheme = "https"
	}
	if within(x.routes.proxies, x.conn.Peer) {
		scheme = cmp.Or(outermost(x.r.Header, "X-Forwarded-Proto"), scheme)
		host = cmp.Or(outermost(x.r.Header, "X-Forwarded-Host"), host)
	}
	if !strings.HasPrefix(target, "/") {
		target = x.r.URL.RequestURI()
	}
	return scheme + "://" + host + target
}

func outermost(header http.Header, name string) string {
	first, _, _ := strings.Cut(header.Get(name), ",")
	return strings.TrimSpace(first)
}
