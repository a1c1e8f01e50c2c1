package harness

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Client sends requests to one address, each on a new connection: so they spread over Envoy's
// workers, and none meets a listener that an edit has replaced.
type Client struct {
	// Address is a host and port.
	Address string

	connection http.RoundTripper
}

// ConnectHTTP2 returns a client that keeps to one connection, and so to one worker, until the test ends.
func (c Client) ConnectHTTP2(tb testing.TB) Client {
	tb.Helper()
	transport := newTransport(true)
	transport.DisableKeepAlives = false
	connection, err := transport.NewClientConn(tb.Context(), "http", c.Address)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = connection.Close() })
	return Client{Address: c.Address, connection: connection}
}

// Request describes an HTTP request. The zero value is GET / over HTTP/1.1.
type Request struct {
	Method string
	// Target is the path and query, sent exactly as written.
	Target string
	// Headers are lines such as "x-api-key: k1". A name may repeat.
	Headers []string
	Body    string
	HTTP2   bool
}

// Answer is a response, read to its end.
type Answer struct {
	Status  int
	Header  http.Header
	Body    string
	Trailer http.Header
}

// Limit is the header X-RateLimit-Limit. Repeats are joined with commas, so that tests notice them.
func (a Answer) Limit() string { return a.joined("X-RateLimit-Limit") }

// Remaining is the header X-RateLimit-Remaining.
func (a Answer) Remaining() string { return a.joined("X-RateLimit-Remaining") }

// Reset is the header X-RateLimit-Reset.
func (a Answer) Reset() string { return a.joined("X-RateLimit-Reset") }

// RetryAfter is the header Retry-After.
func (a Answer) RetryAfter() string { return a.joined("Retry-After") }

func (a Answer) joined(name string) string { return strings.Join(a.Header.Values(name), ",") }

var http1Transport, http2Transport = newTransport(false), newTransport(true)

func newTransport(http2 bool) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	return &http.Transport{Protocols: &protocols, DisableKeepAlives: true, DisableCompression: true}
}

// Get sends a GET with the given header lines.
func (c Client) Get(tb testing.TB, target string, headers ...string) Answer {
	tb.Helper()
	return c.Do(tb, Request{Target: target, Headers: headers})
}

// Do sends a request, and fails the test if no answer comes.
func (c Client) Do(tb testing.TB, request Request) Answer {
	tb.Helper()
	answer, err := c.Send(tb.Context(), request)
	require.NoError(tb, err)
	return answer
}

// Send is Do for any goroutine, and for requests that may get no answer.
func (c Client) Send(ctx context.Context, request Request) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, "http://"+c.Address, strings.NewReader(request.Body))
	if err != nil {
		return Answer{}, err
	}
	outgoing.URL.Opaque, outgoing.URL.RawQuery, _ = strings.Cut(cmp.Or(request.Target, "/"), "?")
	for _, line := range request.Headers {
		outgoing.Header.Add(splitHeader(line))
	}
	outgoing.Host = outgoing.Header.Get("Host")

	var transport http.RoundTripper = http1Transport
	switch {
	case c.connection != nil:
		transport = c.connection
	case request.HTTP2:
		transport = http2Transport
	}
	response, err := transport.RoundTrip(outgoing)
	if err != nil {
		return Answer{}, err
	}
	return ReadAnswer(response)
}

// ReadAnswer reads a response to its end and closes it.
func ReadAnswer(response *http.Response) (Answer, error) {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(body), Trailer: response.Trailer}, err
}

// Race sends one request count times in all, from that many connections at once, which are dealt
// to the clients in turn.
func Race(tb testing.TB, request Request, count, connections int, clients ...Client) []Answer {
	tb.Helper()
	answers, failures := make([]Answer, count), make([]error, connections)
	var senders sync.WaitGroup
	for sender := range connections {
		senders.Go(func() {
			for i := sender; i < count && failures[sender] == nil; i += connections {
				answers[i], failures[sender] = clients[sender%len(clients)].Send(tb.Context(), request)
			}
		})
	}
	senders.Wait()
	require.NoError(tb, errors.Join(failures...))
	return answers
}

// CountStatuses says how many answers had each status.
func CountStatuses(answers []Answer) map[int]int {
	counts := map[int]int{}
	for _, answer := range answers {
		counts[answer.Status]++
	}
	return counts
}

func splitHeader(line string) (name, value string) {
	name, value, _ = strings.Cut(line, ":")
	return name, strings.TrimPrefix(value, " ")
}
