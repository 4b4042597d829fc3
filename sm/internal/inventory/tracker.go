package inventory

import (
	"bytes"
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Sources is what an Inventory is made from. Nothing in it changes.
type Sources struct {
	// Fabric is the whole subnet as it was at Time.
	Fabric *topology.Fabric
	Time   time.Time
	Names  *topology.NameMap
	// Stored holds this manager's copy of the stored values.
	Stored map[string][]byte
	Master bool
}

// Tracker keeps an Inventory in step with its sources. It does the work when it is asked, and so never on the loop's time.
// It is safe for concurrent use. The zero value knows nothing.
type Tracker struct {
	latest atomic.Pointer[Inventory]

	mu   sync.Mutex
	from Sources
	// read holds each shard as it was last found stored, and written as it was last given out to be.
	read, written [shards][]byte
	dirty         [shards]bool
}

// Latest returns the last Inventory that was made. It does not wait.
func (t *Tracker) Latest() *Inventory { return cmp.Or(t.latest.Load(), &Inventory{}) }

// Update returns the Inventory of the sources, which it asks for once it is their turn.
func (t *Tracker) Update(sources func() Sources) *Inventory {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.update(sources())
}

func (t *Tracker) update(from Sources) *Inventory {
	d := &draft{Inventory: *t.Latest(), names: *from.Names}
	// What a standby has seen may be older than what its master has stored.
	afresh := from.Master != t.from.Master
	for shard, key := range shardKeys {
		value := from.Stored[key]
		if afresh || !bytes.Equal(value, t.read[shard]) && !bytes.Equal(value, t.written[shard]) {
			d.load(shard, value)
			t.dirty[shard], t.written[shard] = false, value
		}
		t.read[shard] = value
	}
	loaded := d.touched != nil
	clear(d.touched)
	if from.Names != t.from.Names {
		d.rename()
	}
	if from.Fabric != nil && (loaded || afresh || from.Fabric != t.from.Fabric) {
		d.observe(from.Fabric, from.Time.Round(0))
	}
	t.from = from
	return t.publish(d)
}

func (d *draft) load(shard int, value []byte) {
	for _, guid := range d.GUIDs {
		if shardOf(guid) == shard {
			d.set(guid, nil)
		}
	}
	for _, node := range decodeShard(value) {
		node.name(d.names)
		d.set(node.GUID, node)
	}
}

func (t *Tracker) publish(d *draft) *Inventory {
	if d.touched != nil {
		t.latest.Store(d.finish())
	}
	for guid := range d.touched {
		t.dirty[shardOf(guid)] = true
	}
	return t.Latest()
}

// Forget drops all that is remembered of a node. One that is present is then found as it is now.
func (t *Tracker) Forget(node mad.GUID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := &draft{Inventory: *t.Latest(), names: *t.from.Names}
	d.set(node, nil)
	if t.from.Fabric != nil {
		d.observe(t.from.Fabric, t.from.Time.Round(0))
	}
	t.publish(d)
}

// Unsaved returns the next values to store, which stop once they have budget bytes. nil deletes.
// It returns the same ones again until it has found them among the stored values.
func (t *Tracker) Unsaved(sources func() Sources, budget int) map[string][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	inventory, changes := t.update(sources()), map[string][]byte{}
	for shard, key := range shardKeys {
		if budget <= 0 {
			break
		}
		if t.dirty[shard] {
			t.dirty[shard], t.written[shard] = false, inventory.encodeShard(shard)
		}
		if !bytes.Equal(t.written[shard], t.read[shard]) {
			changes[key] = t.written[shard]
			budget -= len(changes[key])
		}
	}
	return changes
}
