package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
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
	for _, chunk := range chunks(all) {
		if err := post(ctx, address, http.Header{}, chunk); err != nil {
			return err
		}
	}
	return nil
}

// directClient ignores HTTP_PROXY and leaves no connection open.
var directClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

func post(ctx context.Context, addressAndPath string, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addressAndPath, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	response, err := directClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	said, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s: %s", addressAndPath, response.Status, said)
	}
	return err
}
