//go:build soak

// Package soak_test shows that memory levels off under long loads. With -short it runs CI's smaller form.
package soak_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"planlimit/e2e/harness"
)

const (
	mebibyte    = 1 << 20
	workers     = 2
	connections = 2 * workers
	// A batch of requests goes out in one write, which leaves the processor to Envoy.
	batch = 64
)

// answeringItself has Envoy answer 200 in place of an upstream, so that millions of requests take
// minutes. The filter sees both the request and the response.
const answeringItself = `
route_config: {virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, direct_response: {status: 200}}]}]}
`

// size picks the full form's figure or the short one's.
func size(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// eachVersion gives a test an Envoy of its own, since memory is measured by the process.
func eachVersion(t *testing.T, test func(t *testing.T, e *harness.Envoy)) {
	for _, version := range harness.Versions {
		t.Run(version, func(t *testing.T) { test(t, start(t, version)) })
	}
}

func start(t *testing.T, version string) *harness.Envoy {
	return harness.Start(t, harness.Options{Version: version, Workers: workers, DrainSeconds: 1})
}

// load sends the requests numbered from first up to end, each with the header that its number
// gives, and counts the answers by status.
func load(address string, first, end int, header func(request int) hpack.HeaderField) (map[int]int, error) {
	statuses := map[int]int{}
	var failures []error
	var mutex sync.Mutex
	var senders sync.WaitGroup
	for sender := range connections {
		senders.Go(func() {
			share := func(n int) int { return first + (end-first)*n/connections }
			counts, err := loadOneConnection(address, share(sender), share(sender+1), header)
			mutex.Lock()
			defer mutex.Unlock()
			failures = append(failures, err)
			for status, count := range counts {
				statuses[status] += count
			}
		})
	}
	senders.Wait()
	return statuses, errors.Join(failures...)
}

// loadOneConnection speaks HTTP/2 frame by frame, at a fraction of the cost of net/http's client.
func loadOneConnection(address string, first, end int, header func(request int) hpack.HeaderField) (map[int]int, error) {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	out := bufio.NewWriterSize(connection, 64<<10)
	framer := http2.NewFramer(out, bufio.NewReaderSize(connection, 64<<10))
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)

	// Errors in writing stay with out, whose Flush reports them.
	fmt.Fprint(out, http2.ClientPreface)
	_ = errors.Join(framer.WriteSettings(), framer.WriteWindowUpdate(0, 1<<30))
	statuses := map[int]int{}
	for at := first; at < end; at += batch {
		count := min(batch, end-at)
		for request := at; request < at+count; request++ {
			block.Reset()
			for _, f := range [...]hpack.HeaderField{field(":method", "GET"), field(":scheme", "http"), field(":authority", "soak"), field(":path", "/"), header(request)} {
				_ = encoder.WriteField(f)
			}
			_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*(request-first) + 1), BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
		}
		if err := errors.Join(connection.SetDeadline(time.Now().Add(harness.Patience)), out.Flush()); err != nil {
			return statuses, err
		}
		if err := countAnswers(framer, count, statuses); err != nil {
			return statuses, err
		}
	}
	return statuses, nil
}

func field(name, value string) hpack.HeaderField { return hpack.HeaderField{Name: name, Value: value} }

func countAnswers(framer *http2.Framer, count int, statuses map[int]int) error {
	for count > 0 {
		frame, err := framer.ReadFrame()
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			var status int
			status, err = strconv.Atoi(frame.PseudoValue("status"))
			statuses[status]++
			count--
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				err = framer.WriteSettingsAck()
			}
		case *http2.GoAwayFrame, *http2.RSTStreamFrame:
			err = fmt.Errorf("a request was dropped: %v", frame)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// heapBytes is what Envoy's own heap holds. Shared data is there; the VMs' memory is not.
func heapBytes(t *testing.T, e *harness.Envoy) int {
	page, err := e.Get(t.Context(), "/memory")
	require.NoError(t, err)
	allocated := int(gjson.GetBytes(page, "allocated").Int())
	require.Positive(t, allocated)
	return allocated
}

func inMiB(bytes int) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/mebibyte) }
