package codec

import (
	"bytes"
	"compress/flate"
	"sync"
)

// compressors are large, and slow to make.
var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	return w
}}

// Deflate returns head, followed by body in the compressed form that package flate reads.
func Deflate(head, body []byte) []byte {
	out := bytes.NewBuffer(head)
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(out)
	_, _ = w.Write(body) // a Buffer takes everything
	_ = w.Close()
	return bytes.Clone(out.Bytes())
}

// Rest reads all the bytes that are left.
func (r *Reader) Rest() []byte { return r.Fixed(len(r.rest)) }
