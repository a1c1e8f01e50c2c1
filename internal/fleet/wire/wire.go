// Package wire is the protocol between the filter and `planlimit serve`: a call is the body of one
// HTTP POST, and its reply the body of the 200. Numbers are little-endian and of fixed size, which
// is what Go in Wasm reads fastest. Times are Unix milliseconds by the store's clock.
//
// A call that gets no reply may or may not have been applied. The proxy then cancels it: the service
// undoes whatever it changed and never applies any more of it. What the proxy admitted meanwhile it
// reports anew, so each charge counts once.
package wire

import (
	"encoding/binary"
	"errors"
	"strconv"
)

// Version is that of this protocol. Both sides must have the same.
const Version = 1

// Path is where calls are posted, with the token as a Bearer.
const Path = "/call"

// The limits of one call.
const (
	MaxCallBytes = 4 << 20
	MaxItems     = 256
	MaxCancels   = 16
	MaxLines     = 4096
	MaxChanges   = 1 << 16
)

const magic = "PLim"

// ErrMalformed is returned for bytes that are no call, or no reply.
var ErrMalformed = errors.New("not a well-formed planlimit message")

// VersionError is returned for a message of another version.
type VersionError struct{ Got int }

func (e VersionError) Error() string {
	return "the message has wire version " + strconv.Itoa(e.Got) + ", and this side speaks " + strconv.Itoa(Version) +
		"; run the filter and the service from one release"
}

func appendPreamble(to []byte) []byte { return append(append(to, magic...), Version) }

func appendUint16(to []byte, n int) []byte    { return binary.LittleEndian.AppendUint16(to, uint16(n)) }
func appendUint32(to []byte, n int) []byte    { return binary.LittleEndian.AppendUint32(to, uint32(n)) }
func appendInt64(to []byte, n int64) []byte   { return binary.LittleEndian.AppendUint64(to, uint64(n)) }
func appendUint64(to []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(to, n) }

// AppendBool adds a flag as one byte.
func AppendBool(to []byte, flag bool) []byte {
	if flag {
		return append(to, 1)
	}
	return append(to, 0)
}

// Reader takes fields off a message. Once one is missing or out of range, all read as zero and Err tells.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads the bytes in place.
func NewReader(message []byte) Reader { return Reader{rest: message} }

// Err reports whether all that was read was there, and sound.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// More reports whether there is more to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

func (r *Reader) require(sound bool) {
	if !sound {
		r.rest, r.bad = nil, true
	}
}

func (r *Reader) take(n int) []byte {
	if r.require(n <= len(r.rest)); r.bad {
		return nil
	}
	field := r.rest[:n]
	r.rest = r.rest[n:]
	return field
}

// Uint64 reads eight bytes.
func (r *Reader) Uint64() uint64 {
	if len(r.rest) < 8 {
		r.require(false)
		return 0
	}
	n := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return n
}

// Int64 reads eight bytes.
func (r *Reader) Int64() int64 { return int64(r.Uint64()) }

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.unsigned(1, 1) == 1 }

// unsigned reads a number of that many bytes, which may be at most limit.
func (r *Reader) unsigned(size, limit int) int {
	n := 0
	for i, b := range r.take(size) {
		n |= int(b) << (8 * i)
	}
	if r.require(n <= limit); r.bad {
		return 0
	}
	return n
}

func (r *Reader) between(low, high int64) int64 {
	n := r.Int64()
	r.require(low <= n && n <= high)
	return n
}

// lastTime is in the year 10889.
const lastTime = 1 << 48

func (r *Reader) time() int64 { return r.between(0, lastTime) }

func (r *Reader) preamble() error {
	r.require(string(r.take(len(magic))) == magic)
	if version := r.unsigned(1, 255); !r.bad && version != Version {
		return VersionError{version}
	}
	return r.Err()
}
