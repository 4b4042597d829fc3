#!/usr/bin/env bash
# Usage: pin.sh [COMMIT]
# Makes this module require COMMIT (by default HEAD) of the root module, and tidies go.mod and go.sum.
# The commit is read from this repository, so it need not be published yet. It must be one that
# will be, unchanged: pin after the last rebase, and commit the result on top.
set -euo pipefail
cd "$(dirname "$0")"
root=$(awk '$1 == "module" { print $2 }' ../../go.mod)
commit=$(git rev-parse --verify "${1:-HEAD}^{commit}")
repository=$(git rev-parse --show-toplevel)

export GOWORK=off GOPRIVATE=$root GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$repository.insteadOf" GIT_CONFIG_VALUE_0="https://$root"
version=$(cd / && go list -m -f '{{.Version}}' "$root@$commit")
go mod edit -require "$root@$version"
go mod tidy
go vet -tags interop ./...

# Even in a workspace, go fetches the go.mod of a required version unless it is replaced.
cat >go.work <<END
go $(awk '$1 == "go" { print $2 }' go.mod)

use (
	.
	../..
)

replace $root $version => ../..
END
echo "$root $version"
