# The command line, which carries the module inside it.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX ?= $(HOME)/.local
EMBEDDED_MODULE := internal/embedded/files/planlimit.wasm
BUILD_CLI = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build/planlimit install

build: build/planlimit

$(EMBEDDED_MODULE): build/planlimit.wasm
	cp $< $@

build/planlimit: $(EMBEDDED_MODULE)
	$(BUILD_CLI) -o $@ ./cmd/planlimit

install: build/planlimit ## Install the command line in ~/.local/bin (or PREFIX/bin)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $< '$(DESTDIR)$(PREFIX)/bin/planlimit'
