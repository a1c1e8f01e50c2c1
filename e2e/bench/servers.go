package main

import (
	"bytes"
	"context"
	"net"
	"strconv"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
)

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func listen(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", loopback(0))
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

const replyRest = "\r\nContent-Type: application/json\r\nContent-Length: 18\r\n\r\n{\"hello\":\"world\"}\n"

// serveUpstream is the API, until its listener is closed. It does without net/http, which would
// cost nearly as much as a bare Envoy, and make the load's core the one that sets the pace.
func serveUpstream(listener net.Listener) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go answer(connection)
	}
}

// answer relies on Envoy to send one request at a time, and on the workloads to have no bodies.
func answer(connection net.Conn) {
	defer connection.Close()
	ok, failed := []byte("HTTP/1.1 200 OK"+replyRest), []byte("HTTP/1.1 500 Internal Server Error"+replyRest)
	request := make([]byte, 0, 4096)
	for len(request) < cap(request) {
		n, err := connection.Read(request[len(request):cap(request)])
		if err != nil {
			return
		}
		if request = request[:len(request)+n]; !bytes.HasSuffix(request, []byte("\r\n\r\n")) {
			continue
		}
		reply := ok
		if bytes.Contains(request, []byte(failingPath+" HTTP/")) {
			reply = failed
		}
		if _, err := connection.Write(reply); err != nil {
			return
		}
		request = request[:0]
	}
}

// yesService is a rate limit service that does no work.
type yesService struct{}

func (yesService) ShouldRateLimit(context.Context, *ratelimit.RateLimitRequest) (*ratelimit.RateLimitResponse, error) {
	return &ratelimit.RateLimitResponse{OverallCode: ratelimit.RateLimitResponse_OK}, nil
}

// serveYes runs a yesService until its listener is closed.
func serveYes(listener net.Listener) {
	server := grpc.NewServer(grpc.NumStreamWorkers(saturatingConnections))
	ratelimit.RegisterRateLimitServiceServer(server, yesService{})
	_ = server.Serve(listener) // It ends only when the listener does.
}
