// Command filter is planlimit's proxy-wasm module. It holds the host's callbacks and nothing else,
// and is the one importer of the SDK. Build it with `make build`: as Go leaves it, it dies under load.
package main

func main() {}
