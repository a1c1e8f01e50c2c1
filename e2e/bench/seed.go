package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"net/http"
)

// entries are names and values for shared data.
type entries = iter.Seq2[string, []byte]

// chunkBytes stays well within Envoy's buffer for a body, and the seeder's memory.
const chunkBytes = 512 << 10

// floorEntries are those that floor.wat writes, so that it too finds every caller there.
func floorEntries(load workload) entries {
	return func(yield func(string, []byte) bool) {
		value := make([]byte, 1024)
		for caller := range load.callers {
			if !yield(keyOf(caller), value) {
				return
			}
		}
	}
}

// chunks encodes entries as seeder.wat reads them.
func chunks(all entries) (encoded [][]byte) {
	var chunk []byte
	for name, value := range all {
		if len(chunk) >= chunkBytes {
			encoded, chunk = append(encoded, chunk), make([]byte, 0, cap(chunk))
		}
		chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(name)))
		chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(value)))
		chunk = append(append(chunk, name...), value...)
	}
	return append(encoded, chunk)
}

// seed writes entries into an Envoy's shared data, through the seeder that listens at the address.
func seed(ctx context.Context, address string, all entries) error {
	client := http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	for _, chunk := range chunks(all) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, bytes.NewReader(chunk))
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		if err := response.Body.Close(); err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the seeder answered %s", response.Status)
		}
	}
	return nil
}
