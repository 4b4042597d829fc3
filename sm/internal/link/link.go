// Package link carries calls of any size from one manager to another, sealed with their SM_Key.
//
// The packets are Gets of SMInfo with a modifier of their own. SMInfo is the only attribute of
// subnet management that adapters and ibsim pass to a program, and only subnet management
// crosses a cable that is not Active. Two parts of a fabric must agree on the policy before
// their cables carry traffic. A manager of another make answers with its ordinary SMInfo.
//
// The caller says hello, both sides derive a key from the SM_Key and two random numbers, and
// each message is then sealed with AES-GCM. The callee seals nothing before the caller has
// proved the key, so a host that lacks it gets nothing to guess it from.
package link

import (
	"bytes"
	"compress/flate"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
)

// Reasons why a manager that answers cannot be called.
var (
	ErrForeign  = errors.New("the manager is of another make, or of an earlier version")
	ErrWrongKey = errors.New("the manager has another SM_Key")
	errReset    = errors.New("the manager has ended the session")
)

// A modifier holds a mark that no control of SMInfo has, the kind of packet, and the index of a piece.
const (
	markMask, mark = 0xfc000000, 0xb4000000
	kindMask       = 0x03000000
	indexMask      = 0x00ffffff

	kindHello = 0 << 24
	kindPiece = 1 << 24 // a piece of the request
	kindFirst = 2 << 24 // the first piece of the request, which is sent last and answered with that of the reply
	kindFetch = 3 << 24 // asks for a further piece of the reply
)

// Carries reports whether an SMP belongs to this protocol.
func Carries(header *mad.Header) bool {
	return header.AttributeID == mad.AttrSMInfo && header.Method == mad.MethodGet && header.Modifier&markMask == mark
}

// packet is the payload of an SMP. A hello has the sender's GUID where SMInfo has it, and nothing
// else in the fields of SMInfo. Any other packet has the session, the number of the call and a piece.
type packet [64]byte

const (
	helloMagic, helloSession = 32, 44 // random bytes follow the session
	magic                    = "ibkit link 1"

	pieceOffset = 8
	pieceSize   = len(packet{}) - pieceOffset
	// refused takes the place of the call's number in the answer to a request that was sealed with another key.
	refused = 1<<32 - 1

	// maxMessage is far above what the limits let a manager store, and bounds what a peer can make this one allocate.
	maxMessage = 512 << 20
	// compressAbove spares short messages the cost of a compressor.
	compressAbove = 32 * pieceSize
)

func (*packet) AttributeID() mad.AttributeID { return mad.AttrSMInfo }
func (p *packet) Append(b []byte) []byte     { return append(b, p[:]...) }
func (p *packet) Decode(b []byte) error      { copy(p[:], b); return nil }

func (p *packet) guid() mad.GUID  { return mad.GUID(binary.BigEndian.Uint64(p[:])) }
func (p *packet) session() uint32 { return binary.BigEndian.Uint32(p[:]) }
func (p *packet) call() uint32    { return binary.BigEndian.Uint32(p[4:]) }
func (p *packet) isHello() bool   { return string(p[helloMagic:helloSession]) == magic }

func newPiece(session, call uint32, message []byte, index int) (p packet) {
	binary.BigEndian.PutUint32(p[:], session)
	binary.BigEndian.PutUint32(p[4:], call)
	copy(p[pieceOffset:], message[min(len(message), index*pieceSize):])
	return p
}

func pieces(size int) int { return (size + pieceSize - 1) / pieceSize }

// compressors spares each message the megabyte that a new one takes.
var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // fails only for a bad level
	return w
}}

// sealer protects the messages of one session.
type sealer struct{ aead cipher.AEAD }

func newSealer(key mad.Key, hello, answer *packet) (sealer, error) {
	secret, err := hkdf.Key(sha256.New, binary.BigEndian.AppendUint64(nil, uint64(key)), slices.Concat(hello[:], answer[:]), magic, 32)
	if err != nil {
		return sealer{}, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return sealer{}, err
	}
	aead, err := cipher.NewGCM(block)
	return sealer{aead}, err
}

// direction keeps the request and the reply of a call from sharing a nonce.
type direction byte

const (
	toCallee direction = iota
	toCaller
)

func nonce(to direction, call uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(to), 7: 0}, call)
}

// seal returns the length of the whole, in four bytes, and then the sealed content with a last byte that is 1 if it is compressed.
func (s sealer) seal(to direction, call uint32, content []byte) []byte {
	var plain bytes.Buffer
	if len(content) > compressAbove {
		w := compressors.Get().(*flate.Writer)
		defer compressors.Put(w)
		w.Reset(&plain)
		_, _ = w.Write(content) // a bytes.Buffer does not fail
		_ = w.Close()
		plain.WriteByte(1)
	} else {
		plain.Write(content)
		plain.WriteByte(0)
	}
	message := s.aead.Seal(make([]byte, 4), nonce(to, call), plain.Bytes(), nil)
	binary.BigEndian.PutUint32(message, uint32(len(message)))
	return message
}

// sizeOf reads the length of a message from its first piece, and returns 0 if that is out of range.
func sizeOf(first []byte) int {
	size := binary.BigEndian.Uint32(first)
	if size < 4 || size > maxMessage {
		return 0
	}
	return int(size)
}

func (s sealer) open(to direction, call uint32, pieces []byte) ([]byte, error) {
	size := sizeOf(pieces)
	if size == 0 || size > len(pieces) {
		return nil, ErrWrongKey
	}
	plain, err := s.aead.Open(nil, nonce(to, call), pieces[4:size], nil)
	if err != nil || len(plain) == 0 {
		return nil, ErrWrongKey
	}
	content, compressed := plain[:len(plain)-1], plain[len(plain)-1] == 1
	if compressed {
		return io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(content)), maxMessage))
	}
	return content, nil
}
