//go:build wasip1

package main

// scratch receives what the host returns, which would otherwise be most of a request's garbage.
// Each callback starts it anew, so whatever must outlive one is copied out.
var scratch struct {
	used  uint32
	bytes [1 << 20]byte
}

func resetScratch() { scratch.used = 0 }

// The host prefers an export of this name to the SDK's allocator.
//
//go:wasmexport malloc
func malloc(size uint32) *byte { //nolint:unused // The host calls it.
	if at := scratch.used; size < uint32(len(scratch.bytes))-at {
		scratch.used += size
		return &scratch.bytes[at]
	}
	return &make([]byte, size)[0]
}

// memoryPages is the size of the VM's linear memory, in pages of 64 KiB.
func memoryPages() uint32
