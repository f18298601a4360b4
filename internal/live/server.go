package live

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// What readers may take, so that they cannot grow the recorder's memory.
const (
	maxConnections  = 64
	maxHeaderBytes  = 16 << 10
	maxHeldAnswers  = 4 // that are being made or sent
	maxAnswerBytes  = 64 << 20
	maxSeconds      = 600
	headerPatience  = 5 * time.Second
	closingPatience = time.Second
)

// A Server answers for some recordings.
type Server struct {
	// URL has the token, unless that came from the environment.
	URL string

	token      string
	listener   net.Listener
	http       *http.Server
	recordings Recordings
	reporter   Reporter

	ending      ending
	connections atomic.Int32
	held        chan struct{} // a place for each answer in memory
	reporting   chan struct{} // one place, since reports share their symbol files
}

// Listen binds "HOST:PORT" or "unix:PATH". Requests wait until Serve.
func Listen(address string) (*Server, error) {
	listener, base, err := bind(address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	s := &Server{
		URL: base, token: os.Getenv(TokenVariable), listener: listener,
		held: make(chan struct{}, maxHeldAnswers), reporting: make(chan struct{}, 1), ending: ending{reached: make(chan struct{})},
	}
	if s.token == "" {
		s.token = rand.Text()
		s.URL += "?token=" + url.QueryEscape(s.token)
	}
	s.http = &http.Server{
		Handler: s.guard(s.routes()), MaxHeaderBytes: maxHeaderBytes, ReadTimeout: headerPatience, WriteTimeout: Patience,
		IdleTimeout: Patience, ConnState: s.countConnection, ErrorLog: log.New(io.Discard, "", 0),
	}
	return s, nil
}

func bind(address string) (listener net.Listener, base string, err error) {
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		listener, err = bindUnix(path)
		return listener, address, err
	}
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, "", errors.New("give HOST:PORT, :PORT or unix:PATH")
	}
	listener, err = net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, "", err
	}
	return listener, "http://" + listener.Addr().String() + "/", nil
}

// Serve starts to answer.
func (s *Server) Serve(recordings Recordings, reporter Reporter) {
	s.recordings, s.reporter = recordings, reporter
	go func() { _ = s.http.Serve(s.listener) }() // it ends only at Close
}

// Close gives the answers under way a moment, and removes a unix socket.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closingPatience)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close()
	_ = s.listener.Close() // in case Serve was never called
}

func (s *Server) countConnection(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if s.connections.Add(1) > maxConnections {
			_ = conn.Close()
		}
	case http.StateClosed:
		s.connections.Add(-1)
	}
}

// guard lets through only those who have the token.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		given := r.URL.Query().Get("token")
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			given = token
		}
		if subtle.ConstantTimeCompare([]byte(given), []byte(s.token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.Header().Set("Connection", "close")
			http.Error(w, "the token is wrong or missing; give ?token= or Authorization: Bearer", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
