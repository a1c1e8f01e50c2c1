package plans

import "strings"

// Window is a sliding window's length in seconds, or one of the calendar windows.
// Its values are part of the stored format.
type Window uint32

// The windows that follow the UTC calendar.
const (
	CalendarDay Window = 1<<31 - 2
	Month       Window = 1<<31 - 1
)

// Slides reports whether w is a sliding window.
func (w Window) Slides() bool { return w < CalendarDay }

// Millis is the length of a sliding window, and the greatest length of a calendar one.
func (w Window) Millis() int64 {
	const day = 86_400_000
	switch w {
	case CalendarDay:
		return day
	case Month:
		return 31 * day
	default:
		return int64(w) * 1000
	}
}

// MeterID stands for a meter's name in stored records. Zero is no meter.
type MeterID uint32

// MeterIDOf is FNV-1a of the name, never zero. Parse refuses two names that share one.
func MeterIDOf(name string) MeterID {
	id := uint32(2166136261)
	for i := range len(name) {
		id = (id ^ uint32(name[i])) * 16777619
	}
	return MeterID(max(id, 1))
}

// Counter says what a limit counts: a window, a meter, and whether per key. Usage is stored under
// it, so usage survives any edit that keeps the window's length.
type Counter uint64

const perKeyBit = 1 << 31

// CounterOf names a counter.
func CounterOf(w Window, meter MeterID, perKey bool) Counter {
	c := Counter(meter)<<32 | Counter(w)
	if perKey {
		c |= perKeyBit
	}
	return c
}

// Window is the window that c counts in.
func (c Counter) Window() Window { return Window(c & (perKeyBit - 1)) }

// Meter is the meter that c counts, or zero where it counts the cost of requests.
func (c Counter) Meter() MeterID { return MeterID(c >> 32) }

// PerKey reports whether c counts a single key.
func (c Counter) PerKey() bool { return c&perKeyBit != 0 }

// MaxLimit is the greatest limit or cost. It is exact as a double, which Istio turns numbers into.
const MaxLimit = 1_000_000_000_000_000

// Limit caps one counter.
type Limit struct {
	Counter Counter
	Max     int64
	// Window is the window's name as the config spells it.
	Window string
	// Scope is "" for an account's own windows, "per_key", or "meter:" and the meter's name.
	Scope string
	// Label names scope and window in characters that are safe in a metric name and a header:
	// "minute", "per_key_minute", "meter_search_minute".
	Label string
}

// Escape writes a name so that it can stand in a metric name or a header: each byte other than an
// ASCII letter, a digit, "_" or "-" becomes %XX. Different names stay different.
func Escape(name string) string {
	const hex = "0123456789ABCDEF"
	var out strings.Builder
	for _, b := range []byte(name) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '-' {
			out.WriteByte(b)
		} else {
			out.Write([]byte{'%', hex[b>>4], hex[b&15]})
		}
	}
	return out.String()
}
