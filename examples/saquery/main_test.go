package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

const hostile = "evil\x1b[2J\xff\u009b"

// command runs saquery with arguments that commas part, and returns its exit status and both its streams.
type command func(args string) (code int, stdout, stderr string)

// onManagedFabric runs a test on ft2-16, where the last host has joined the broadcast group and offers a service.
func onManagedFabric(t *testing.T, test func(*testing.T, command)) {
	synctest.Test(t, func(t *testing.T) {
		design, err := topology.Load("ft2-16")
		require.NoError(t, err)
		host := design.Nodes()[15].Port(1)
		host.Node.Description = hostile
		ctx := t.Context()
		sim, err := fabrictest.Options{}.Start(ctx, design)
		require.NoError(t, err)
		defer sim.Close()
		conn := umad.NewConn(sim.Attach(host))
		defer conn.Close()
		client := sa.NewClient(conn)
		_, err = client.Join(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)})
		require.NoError(t, err)
		_, err = client.SetService(ctx, mad.ServiceRecord{ID: 1, Name: mad.NewServiceName(hostile)})
		require.NoError(t, err)
		time.Sleep(time.Second)
		test(t, func(args string) (int, string, string) {
			var stdout, stderr bytes.Buffer
			tool := newTool()
			tool.Stdout, tool.Stderr = &stdout, &stderr
			tool.open = func(context.Context) (*umad.Conn, error) { return tool.Connect(sim.Attach(design.Nodes()[1].Port(1))) }
			code := tool.Run(ctx, strings.Split("-z,"+os.DevNull+","+args, ","), tool.run)
			return code, stdout.String(), stderr.String()
		})
	})
}

func TestEachQueryPrintsTextAndJSON(t *testing.T) {
	onManagedFabric(t, func(t *testing.T, run command) {
		all := []string{"-D", "-s", "-g", "-m", "-m,0xc000", "-S", "-L,node00003 mlx5_0", "-U,0x0002c90300000041", "--src-to-dst,node00003 mlx5_0:2"}
		for _, q := range queries {
			if q.alias != "IIR" {
				all = append(all, q.alias)
			}
		}
		for _, args := range all {
			code, text, stderr := run("--smkey,1," + args)
			require.Zero(t, code, "%s: %s", args, stderr)
			assert.NotEmpty(t, text, args)
			_, encoded, _ := run("--smkey,1,--json," + args)
			var records []map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(encoded), &records), args)
			assert.NotEmpty(t, records, args)
			assert.False(t, strings.ContainsFunc(text+encoded, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }), args)
		}
		_, nodes, _ := run("NR")
		assert.Equal(t, 16+8, strings.Count(nodes, "NodeRecord dump"), "a table of many MADs")
		_, decimal, _ := run("-O,8")
		_, octal, _ := run("-O,010")
		assert.Equal(t, decimal, octal)
		_, none, _ := run("--json,IIR")
		assert.Equal(t, "[]\n", none)
	})
}

func TestMistakes(t *testing.T) {
	onManagedFabric(t, func(t *testing.T, run command) {
		for args, want := range map[string]struct {
			code int
			text string
		}{
			"NR,0": {2, "no port has LID 0"}, "NR,70000": {2, "70000"}, "PIR,1/x": {2, `"x" is not a number`},
			"NR,1,2": {2, `unexpected argument "2"`}, "PathRecrod": {2, "neither a query, a LID nor the name of a node"},
			"-L": {2, "the name is missing"}, "-m,5": {2, "MLID"}, "--src-to-dst,1": {2, "want SRC:DST"}, "PR,--sl,16": {2, "16"},
			"PKTR": {5, "invalid request"}, "--smkey,2,NR": {5, "no response"},
		} {
			code, stdout, stderr := run(args)
			assert.Equal(t, want.code, code, args)
			assert.Contains(t, stderr, want.text, args)
			assert.Empty(t, stdout, args)
		}
		code, stdout, stderr := run("--node-name-map,absent,--lis")
		assert.Zero(t, code)
		assert.Contains(t, stdout, "node00003")
		assert.Contains(t, stderr, "warning: open absent")
	})
}
