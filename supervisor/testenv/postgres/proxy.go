package postgres

import (
	"bytes"
	"net"
	"sync"
)

// Proxy is one host's way to a Server.
type Proxy struct {
	listener net.Listener
	target   string

	mu      sync.Mutex
	state   proxyState
	links   map[*link]bool
	trigger []byte // see LoseAnswer
}

type proxyState int

const (
	passing proxyState = iota
	resetting
	cutting
)

// link is one client's connection and the proxy's own to the server.
type link struct {
	client, server *net.TCPConn
	cut            bool // nothing gets through, not even a close
}

// Proxy starts a proxy to s, which lasts until the test ends.
func (s *Server) Proxy() *Proxy {
	p := &Proxy{listener: listen(s.t), target: s.Addr(), links: map[*link]bool{}}
	s.t.Cleanup(func() {
		_ = p.listener.Close()
		p.Reset()
	})
	go p.accept()
	return p
}

// URL returns a URL that leads through the proxy.
func (p *Proxy) URL() string { return url(p.listener.Addr().String()) }

// Reset resets all connections, and new ones until Mend.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = resetting
	for l := range p.links {
		reset(l.client)
		reset(l.server)
	}
	clear(p.links)
}

// Cut silently drops all that is sent on all connections, and on new ones until
// Mend.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = cutting
	for l := range p.links {
		l.cut = true
	}
}

// Mend lets new connections through. Those that were cut stay so, as behind a
// firewall that has forgotten them.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = passing
}

// LoseAnswer lets the next request that holds text reach the server, and then
// cuts its connection.
func (p *Proxy) LoseAnswer(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger = []byte(text)
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.open(client.(*net.TCPConn))
	}
}

func (p *Proxy) open(client *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == resetting {
		reset(client)
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		reset(client)
		return
	}
	l := &link{client, server.(*net.TCPConn), p.state == cutting}
	p.links[l] = true
	go p.relay(l, l.client, l.server)
	go p.relay(l, l.server, l.client)
}

func (p *Proxy) relay(l *link, from, to *net.TCPConn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if p.passes(l, buf[:n]) {
			_, _ = to.Write(buf[:n]) // the other relay sees a failure too
			if err != nil {
				_ = to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}

func (p *Proxy) passes(l *link, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.cut {
		return false
	}
	if p.trigger != nil && bytes.Contains(data, p.trigger) {
		p.trigger, l.cut = nil, true
	}
	return true
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
