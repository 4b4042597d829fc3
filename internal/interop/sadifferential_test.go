//go:build interop

package interop_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

// reply is an answer, with its records in one order.
type reply struct {
	status  mad.Status
	records []mad.Attribute
	// cut is set if ibsim passed on only the start of the table.
	cut bool
}

// each edits the records, and sorts them.
func (r reply) each(edit func(mad.Attribute)) {
	for _, record := range r.records {
		edit(record)
	}
	slices.SortFunc(r.records, func(a, b mad.Attribute) int { return bytes.Compare(a.Append(nil), b.Append(nil)) })
}

func (r reply) has(record mad.Attribute) bool {
	return slices.ContainsFunc(r.records, func(own mad.Attribute) bool { return reflect.DeepEqual(own, record) })
}

// beyond describes r by the records that other lacks.
func (r reply) beyond(other reply, name string) string {
	text := fmt.Sprintf("%s: %v, %d records, cut %v\n", name, r.status, len(r.records), r.cut)
	for _, record := range slices.DeleteFunc(slices.Clone(r.records), other.has) {
		text += fmt.Sprintf("%s: %v\n", name, record)
	}
	return text
}

func (r reply) equal(other reply) bool {
	// The two list records in different orders, so the starts of long tables cannot be compared.
	return r.status == other.status && r.cut == other.cut && (r.cut || reflect.DeepEqual(r.records, other.records))
}

func asker(t *testing.T, conns map[string]*umad.Conn, key mad.Key) func(question) reply {
	return func(q question) (r reply) {
		options := sa.Options{Timeout: 10 * time.Second, Attempts: 1}
		if q.trusted {
			options.Key = key
		}
		response, err := options.NewClient(conns[q.from]).Do(t.Context(), q.Request)
		if errors.As(err, &r.status) {
			return r
		}
		require.NoError(t, err, "%+v", q.Attribute)
		blank, data, stride := reflect.TypeOf(q.Attribute).Elem(), response.Data, 8*int(response.Header.AttributeOffset)
		switch q.Method {
		case mad.MethodGetMulti:
			blank = reflect.TypeFor[mad.PathRecord]()
		case mad.MethodGetTable:
			r.cut = len(data) >= mad.Size-mad.SAHeaderSize
		default:
			stride = len(data)
		}
		for ; stride > 0 && len(data) >= stride; data = data[stride:] {
			record := reflect.New(blank).Interface().(mad.Attribute)
			require.NoError(t, record.Decode(mad.Pad(slices.Clone(data[:stride]))))
			r.records = append(r.records, record)
		}
		r.each(func(mad.Attribute) {})
		return r
	}
}

// The partitions leave delta with no tenant, and beta a limited member of one.
const saPartitions = `Default=0x7fff,ipoib: ALL=limited, SELF=full, ALL_SWITCHES=full, 0x201=full;
red=0x10,ipoib,sl=1: SELF=full, 0x201=full, 0x401=full, 0x301=limited, 0x302=limited;
blue=0x120,sl=2: 0x201=full, 0x401=limited, 0x302=full;`

const saQoSPolicy = `qos-ulps
default : 0
any, service-id 0x1234 : 3
any, pkey 0x120 : 2
end-qos-ulps
`

// Refsm answers first. Then OpenSM takes the same fabric over, and gets the same questions.
func TestSAAgreesWithOpenSM(t *testing.T) {
	policy := interop.TempFile(t, "qos-policy.conf", saQoSPolicy)
	explained := map[string]int{}
	for i, setup := range []interop.OpenSM{
		{},
		{Partitions: saPartitions, Config: []string{"lmc 1", "qos TRUE"}},
		{Partitions: saPartitions, Config: []string{"qos TRUE", "qos_policy_file " + policy}},
	} {
		t.Run([]string{"defaults", "partitions and LMC", "QoS policy"}[i], func(t *testing.T) {
			setup.Node = "sm"
			compareSAs(t, setup, &generator{Rand: rand.New(rand.NewPCG(uint64(i), 0))}, explained)
		})
	}
	for _, d := range differences {
		t.Logf("%4d: %s", explained[d.reason], d.reason)
		assert.NotZero(t, explained[d.reason], "no longer a difference: %s", d.reason)
	}
}

func compareSAs(t *testing.T, setup interop.OpenSM, g *generator, explained map[string]int) {
	const questions = 8000
	sim, conns := startSAFabric(t), map[string]*umad.Conn{}
	key := saKey
	if setup.Partitions != "" {
		key, setup.Config = siteSAKey, append(setup.Config, fmt.Sprintf("sa_key %#x", uint64(siteSAKey)))
	}
	refsm := serveSA(t, sim, setup)
	for _, node := range []string{"sm", "alpha", "beta", "gamma", "delta"} {
		conns[node] = sim.Dial(node)
	}
	ask := asker(t, conns, key)
	g.learn(ask)
	asked, ours := anchors(), make([]reply, questions)
	for len(asked) < questions {
		asked = append(asked, g.next())
	}
	for i, q := range asked {
		ours[i] = ask(q)
	}
	refsm.Stop()
	sim.StartOpenSM(setup).Await("SUBNET UP")
	equal, withRecords, reported := 0, 0, map[string]int{}
	for i, q := range asked {
		theirs := ask(q)
		q.partitioned = setup.Partitions != ""
		if theirs.equal(ours[i]) {
			equal++
			if len(theirs.records) > 0 && !theirs.cut {
				withRecords++
			}
		} else if reason := explain(q, theirs, ours[i]); reason != "" {
			explained[reason]++
		} else if kind := fmt.Sprintf("%v %T", q.Method, q.Attribute); reported[kind] < 3 {
			reported[kind]++
			t.Errorf("question %d, %s from %s, trusted %v, mask %#x: %v\n%s%s", i, kind, q.from, q.trusted, uint64(q.Mask), q.Attribute,
				theirs.beyond(ours[i], "- OpenSM"), ours[i].beyond(theirs, "+ refsm"))
		}
	}
	t.Logf("%d of %d answers are equal, %d of them with whole records", equal, questions, withRecords)
	assert.Greater(t, withRecords, questions/4)
}
