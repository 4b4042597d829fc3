//go:build interop

package main

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
)

// The commands are those of the page's tasks. An answer that the page shows must be a part of the real one.
func TestTasksOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/cluster.md")
	require.NoError(t, err)
	tasks, _, found := strings.Cut(string(page), "\n## A pair on etcd")
	require.True(t, found)
	start := regexp.MustCompile(`(?m)^echo '(.*)' > partitions.conf\ngo run ./cmd/clustersm (.*) -P partitions.conf &\n(api\(\) .*)$`).FindStringSubmatch(tasks)
	require.NotNil(t, start)
	s := serve(t, nil, nil, append(strings.Fields(start[2]), "-P", interop.TempFile(t, "partitions.conf", start[1]+"\n"))...)
	s.until("GET /v1/link-health", "healthy")
	api := strings.NewReplacer("localhost:9470", s.URL, "curl", "curl --noproxy '*' --fail-with-body").Replace(start[3])
	var answer string
	var commands int
	for _, block := range regexp.MustCompile("(?s)```(sh|json)\n(.*?)```").FindAllStringSubmatch(tasks, -1)[1:] {
		if block[1] == "json" {
			var shown, got any
			require.NoError(t, json.Unmarshal([]byte(block[2]), &shown), block[2])
			require.NoError(t, json.Unmarshal([]byte(answer), &got), answer)
			require.True(t, isPartOf(shown, got), "the page shows %s\nand the answer is %s", block[2], answer)
			continue
		}
		for _, command := range strings.Split(strings.TrimSpace(block[2]), "\napi ") {
			// A variable lasts from one command to the next.
			if strings.HasPrefix(command, "move=") {
				api += "\n" + command
				continue
			}
			answer, commands = interop.Run(t, "sh", "-c", api+"\napi "+strings.TrimPrefix(command, "api ")).OK(), commands+1
			require.NotContains(t, answer, `"confirmed":false`, command)
		}
	}
	require.Equal(t, strings.Count(tasks, "\napi "), commands)
}

// isPartOf takes values as package json decodes them. The text "…" stands for any.
func isPartOf(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if fields[name] == nil || !isPartOf(value, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return !slices.ContainsFunc(part, func(item any) bool {
			return !slices.ContainsFunc(items, func(other any) bool { return isPartOf(item, other) })
		})
	}
	return part == "…" || part == whole
}
