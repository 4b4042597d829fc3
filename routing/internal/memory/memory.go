// Package memory provides the large byte slices on which routing works.
package memory

import "sync"

// hugePage is the size from which the system is asked for huge pages.
const hugePage = 2 << 20

// New returns n zero bytes.
func New(n int) []byte {
	b := make([]byte, n)
	if n >= hugePage {
		adviseHuge(b)
	}
	return b
}

// Prepare starts to get n bytes ready, which takes the system a while, and returns a function that waits for them.
func Prepare(n int) func() []byte {
	if n < hugePage {
		return sync.OnceValue(func() []byte { return New(n) })
	}
	get := sync.OnceValue(func() []byte {
		const page = 4096
		b := New(n)
		for i := 0; i < n; i += page {
			b[i] = 0
		}
		return b
	})
	go get()
	return get
}

// Fill sets every byte of b to value.
func Fill(b []byte, value byte) {
	if len(b) > 0 {
		b[0] = value
	}
	const cached = 16 << 10
	for done := 1; done < len(b); {
		done += copy(b[done:], b[:min(done, cached)])
	}
}

// Arena lends memory until its next Reset. The zero value is ready. It is for one goroutine at a time.
type Arena struct {
	block []byte
	lent  int
}

// Take returns n bytes that hold anything.
func (a *Arena) Take(n int) []byte {
	start := a.lent
	a.lent += lines(n)
	if a.lent > len(a.block) {
		return New(n)
	}
	return a.block[start : start+n : start+n]
}

// Prepare is Take for bytes that are not needed yet. It returns a function that waits for them.
func (a *Arena) Prepare(n int) func() []byte {
	if a.lent+lines(n) > len(a.block) {
		a.lent += lines(n)
		return Prepare(n)
	}
	b := a.Take(n)
	return func() []byte { return b }
}

// lines rounds a size up to whole cache lines.
func lines(n int) int {
	const line = 64
	return (n + line - 1) &^ (line - 1)
}

// Reset takes back all that was lent, and makes room to lend as much again.
func (a *Arena) Reset() {
	if a.lent > len(a.block) {
		a.block = New(a.lent + a.lent/8)
	}
	a.lent = 0
}
