package kernel

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var setNames = [...]string{portable: "portable", avx2: "avx2", avx512: "avx512"}

// eachSet runs test with every instruction set, and skips those that the processor lacks.
func eachSet[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(T, set)) {
	for s, name := range setNames {
		t.Run(name, func(t T) {
			if set(s) > best {
				t.Skip("not on this processor, or not in this build")
			}
			test(t, set(s))
		})
	}
}

// noise returns bytes that often agree with each other, and are often near either end of their range.
func noise(random *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(random.IntN(256))
		if random.IntN(4) > 0 {
			b[i] = byte(random.IntN(14) - 5)
		}
	}
	return b
}

func TestTranspose(t *testing.T) {
	eachSet(t, func(t *testing.T, s set) {
		random := rand.New(rand.NewPCG(1, 1))
		for range 20 {
			rows, columns := Batch*(1+random.IntN(3)), Batch*(1+random.IntN(3))
			srcStride, dstStride := columns+random.IntN(70), rows+random.IntN(70)
			src, got := noise(random, rows*srcStride), noise(random, columns*dstStride)
			want := slices.Clone(got)
			for r := range rows {
				for c := range columns {
					want[c*dstStride+r] = src[r*srcStride+c]
				}
			}
			s.transpose(got, dstStride, src, srcStride, rows, columns)
			require.True(t, bytes.Equal(want, got), "%d rows, %d columns", rows, columns)
		}
	})
}

func TestSteer(t *testing.T) {
	eachSet(t, func(t *testing.T, s set) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 300 {
			n, rest := Batch*(1+random.IntN(4)), noise(random, 1)[0]
			got, ports, first, total := noise(random, n+1), noise(random, n), noise(random, n), noise(random, n)
			want := slices.Clone(got)
			for i := range n {
				if min(int(first[i])+int(rest), 255) == int(total[i]) {
					want[i] = ports[i]
				}
			}
			s.steer(got[:n], ports, first, total, rest)
			require.Equal(t, want, got)
		}
	})
}

func TestDiffer(t *testing.T) {
	eachSet(t, func(t *testing.T, s set) {
		random := rand.New(rand.NewPCG(1, 6))
		for range 100 {
			n := 1 + random.IntN(4)
			a, b, got, want := noise(random, n*Batch), noise(random, n*Batch), slices.Repeat([]uint64{5}, n), make([]uint64, n)
			for i := range a {
				if a[i] != b[i] {
					want[i/64] |= 1 << (i % 64)
				}
			}
			s.differ(got, a, b)
			require.Equal(t, want, got)
		}
	})
}

func randomCells(random *rand.Rand, n, degree int) ([]Cell, []Link) {
	cells, links := make([]Cell, n), make([]Link, degree)
	for i := range cells {
		cells[i] = Cell{[Batch]byte(noise(random, Batch)), [Batch]byte(noise(random, Batch))}
	}
	for i := range links {
		links[i] = Link{Peer: random.Int32N(int32(n)), Port: byte(random.IntN(256)), PeerPort: 7, Slot: 9}
	}
	return cells, links
}

func TestRelax(t *testing.T) {
	eachSet(t, func(t *testing.T, s set) {
		random := rand.New(rand.NewPCG(1, 3))
		for range 500 {
			cells, links := randomCells(random, 6, 1+random.IntN(5))
			start, floor, mark := random.IntN(len(links)), noise(random, 1)[0], byte(random.IntN(2))
			got, want := cells[0], cells[0]
			for i, present := range cells[0].Distance {
				shortest := int(present &^ Mark)
				for k := range links {
					link := links[(start+len(links)-1-k)%len(links)]
					if offer := int(cells[link.Peer].Distance[i]&^Mark) + Hop; offer < shortest && present|Mark >= floor {
						shortest, want.Distance[i], want.Port[i] = offer, byte(offer)|mark, link.Port
					}
				}
			}
			require.Equal(t, want != cells[0], s.relax(&got, cells, links, start, floor, mark))
			require.Equal(t, want, got)
			require.False(t, s.relax(&got, cells, links, start, floor, mark), "nothing is left to improve")
		}
	})
}

// The benchmarks have the sizes of a three-level tree of 36-port switches.
const benchSwitches, benchLinks = 26 * Batch, 18

func BenchmarkTranspose(b *testing.B) {
	eachSet(b, func(b *testing.B, s set) {
		src, dst := make([]byte, Batch*benchSwitches), make([]byte, Batch*benchSwitches)
		b.SetBytes(int64(len(src)))
		for b.Loop() {
			s.transpose(dst, Batch, src, benchSwitches, Batch, benchSwitches)
		}
	})
}

func BenchmarkSteer(b *testing.B) {
	eachSet(b, func(b *testing.B, s set) {
		in := slices.Collect(slices.Chunk(noise(rand.New(rand.NewPCG(1, 4)), 4*benchSwitches), benchSwitches))
		b.SetBytes(benchSwitches)
		for b.Loop() {
			s.steer(in[0], in[1], in[2], in[3], Hop)
		}
	})
}

func BenchmarkDiffer(b *testing.B) {
	eachSet(b, func(b *testing.B, s set) {
		masks, in := make([]uint64, benchSwitches/Batch), noise(rand.New(rand.NewPCG(1, 7)), 2*benchSwitches)
		b.SetBytes(benchSwitches)
		for b.Loop() {
			s.differ(masks, in[:benchSwitches], in[benchSwitches:])
		}
	})
}

func BenchmarkRelax(b *testing.B) {
	eachSet(b, func(b *testing.B, s set) {
		cells, links := randomCells(rand.New(rand.NewPCG(1, 5)), benchSwitches, benchLinks)
		b.SetBytes(Batch * benchLinks)
		for b.Loop() {
			s.relax(&cells[0], cells, links, 3, Far, 0)
		}
	})
}
