//go:build wasip1

package main

import "runtime"

// yieldToCollector lets the garbage collector's goroutines run. Nothing else does between callbacks,
// and a collection that stalls lets memory grow until the VM dies. Never call it within malloc.
func yieldToCollector() { runtime.Gosched() }

// collect frees the configs that have been replaced, before another is read.
func collect() { runtime.GC() }
