// Package cluster is the root of a module that fits ibkit's subnet manager into a
// cluster manager. It is a module of its own so that other users of ibkit inherit
// none of its dependencies. Each part is useful alone:
//
//   - [github.com/ibkit/ibkit/sm/cluster/etcdstore] shares the state among managers through etcd.
//   - [github.com/ibkit/ibkit/sm/cluster/metrics] has Prometheus collectors and alert rules.
//   - [github.com/ibkit/ibkit/sm/cluster/api] is an HTTP API, described in OpenAPI.
//
// The program cmd/clustersm puts them together.
package cluster
