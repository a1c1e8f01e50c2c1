//go:build wasip1

package main

import (
	"unsafe"

	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"

	"planlimit/plans"
)

// The SDK has no clock, and time.Now makes two host calls.
//
//go:wasmimport env proxy_get_current_time_nanoseconds
//go:noescape
func hostTime(nanoseconds *uint64) uint32

// A global, since a stack can move.
var nanoseconds uint64

func wallClock() int64 {
	hostTime(&nanoseconds)
	return int64(nanoseconds / 1e6)
}

// Unlike Go's own monotonic time, the host's is the same in every VM.
//
//go:wasmimport wasi_snapshot_preview1 clock_time_get
//go:noescape
func hostClock(id uint32, precision uint64, nanoseconds *uint64) uint32

func monotonicClock() int64 {
	const monotonic = 1
	hostClock(monotonic, 0, &nanoseconds)
	return int64(nanoseconds / 1e6)
}

func asString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
func asBytes(text string) []byte  { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// sharedData is Envoy's shared data as a ledger.Store.
type sharedData struct{}

func (sharedData) Get(name []byte) ([]byte, uint32, error) {
	value, token, err := proxywasm.GetSharedData(asString(name))
	if err == types.ErrorStatusNotFound { //nolint:errorlint // The SDK doesn't wrap, and errors.Is is slow.
		return nil, 0, nil
	}
	return value, token, err
}

func (sharedData) Set(name, value []byte, token uint32) (bool, error) {
	err := proxywasm.SetSharedData(asString(name), value, token)
	if err == types.ErrorStatusCasMismatch { //nolint:errorlint // As above.
		return false, nil
	}
	return err == nil, err
}

// hostRequest is the present stream's request as a classify.Request.
type hostRequest struct {
	hasBody bool
	// Several steps may ask for these.
	path, method, authority []byte
}

func (r *hostRequest) HasBody() bool { return r.hasBody }

func (r *hostRequest) Header(name string) []byte {
	var known *[]byte
	switch name {
	case ":path":
		known = &r.path
	case ":method":
		known = &r.method
	case ":authority":
		known = &r.authority
	default:
		return orNothing(proxywasm.GetHttpRequestHeader(name))
	}
	if *known == nil {
		*known = orNothing(proxywasm.GetHttpRequestHeader(name))
	}
	return *known
}

func (r *hostRequest) Property(path plans.Property) []byte {
	// A null, like any attribute that Envoy can't give, is absent.
	value, _ := proxywasm.GetProperty(path)
	return value
}

// orNothing takes a header that can't be read as absent.
func orNothing(value string, _ error) []byte { return asBytes(value) }
