package inventory

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/codec"
)

const (
	// The nodes are stored in shards by GUID, so that one cable rewrites little. Each is the format and then its nodes, deflated.
	shards    = 32
	keyPrefix = "nodes-"
	format    = 1
	maxShard  = 16 << 20
)

// IsKey reports whether a key of the Store is that of a shard.
func IsKey(key string) bool { return strings.HasPrefix(key, keyPrefix) }

var shardKeys = func() (keys [shards]string) {
	for i := range keys {
		keys[i] = fmt.Sprintf("%s%02d", keyPrefix, i)
	}
	return keys
}()

func shardOf(node mad.GUID) int { return int(uint64(node) * 0x9e3779b97f4a7c15 >> 59) }

// encodeShard returns nil if the shard has no node.
func (v *Inventory) encodeShard(shard int) []byte {
	var w codec.Writer
	for _, guid := range v.GUIDs {
		if shardOf(guid) == shard {
			writeNode(&w, v.nodes[guid])
		}
	}
	if len(w.Bytes) == 0 {
		return nil
	}
	return codec.Deflate([]byte{format}, w.Bytes)
}

func writeNode(w *codec.Writer, node *Node) {
	w.Word(uint64(node.GUID))
	w.Number(uint64(node.Type))
	for _, text := range [...]string{node.Description, node.Named, node.FormerHost} {
		w.Blob([]byte(text))
	}
	writeTime(w, node.Gone)
	w.Count(len(node.Ports))
	for _, port := range node.Ports {
		for _, n := range [...]uint64{uint64(port.Number), uint64(port.GUID), uint64(port.Peer.Node), uint64(port.Peer.Number), uint64(port.Width), uint64(port.Speed)} {
			w.Number(n)
		}
		writeTime(w, port.Lost)
	}
}

func writeTime(w *codec.Writer, t time.Time) {
	if t.IsZero() {
		w.Number(0)
	} else {
		w.Number(uint64(t.UnixNano()))
	}
}

func readTime(r *codec.Reader) time.Time {
	if n := r.Number(math.MaxUint64); n != 0 {
		return time.Unix(0, int64(n))
	}
	return time.Time{}
}

// decodeShard returns nothing for a value that is damaged or of a later version. What is present is found again.
func decodeShard(value []byte) (nodes []*Node) {
	if len(value) == 0 || value[0] != format {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(value[1:])), maxShard))
	r := codec.NewReader(body)
	for r.More() {
		node := &Node{
			GUID: mad.GUID(r.Word()), Type: mad.NodeType(r.Number(math.MaxUint8)),
			Description: string(r.Blob()), Named: string(r.Blob()), FormerHost: string(r.Blob()), Gone: readTime(r),
		}
		for range r.Count() {
			port := Port{Number: mad.PortNumber(r.Number(math.MaxUint8)), GUID: mad.GUID(r.Number(math.MaxUint64))}
			port.Peer.Node, port.Peer.Number = mad.GUID(r.Number(math.MaxUint64)), mad.PortNumber(r.Number(math.MaxUint8))
			port.Width, port.Speed, port.Lost = mad.Width(r.Number(math.MaxUint32)), mad.Speed(r.Number(math.MaxUint32)), readTime(r)
			node.Ports = append(node.Ports, port)
		}
		nodes = append(nodes, node)
	}
	if r.End() != nil {
		return nil
	}
	return nodes
}
