#!/usr/bin/env bash
# Usage: kernel.sh CACHE [RELEASE]
#
# Downloads a Debian kernel, unpacks it under CACHE without installing it, and builds the
# vhca module for it. Prints the folder that then holds vmlinuz and the guest's modules.
# RELEASE is such as 6.1.0-59-amd64; the default is that of linux-image-amd64.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)/testdata/vhca

depends() { apt-cache depends "$1" | sed -n "s/^ *Depends: \($2\)\$/\1/p"; }

release=${2:-$(depends linux-image-amd64 'linux-image-.*' | sed 's/^linux-image-//')}
if [ -z "$release" ]; then
	echo "apt knows no linux-image-amd64: this needs Debian on amd64, after apt-get update" >&2
	exit 1
fi
dir=$1/$release
mkdir -p "$dir"
cd "$dir"

if [ ! -e vmlinuz ]; then
	headers=linux-headers-$release
	mapfile -t needed < <(depends "$headers" 'linux-\(headers\|kbuild\)-.*')
	apt-get download -qq "linux-image-$release" "$headers" "${needed[@]}" >&2
	for package in linux-headers-*.deb linux-kbuild-*.deb; do dpkg -x "$package" root; done
	dpkg --fsys-tarfile linux-image-*.deb | tar -x -C root --wildcards '*/vmlinuz-*' '*/infiniband/core/*' '*/ipoib/*'
	rm ./*.deb
	sed -i "s|^include /usr/|include $dir/root/usr/|" "root/usr/src/$headers/Makefile"
	find root -name 'ib_*.ko.xz' -exec xz -df {} +
	find root -name 'ib_*.ko' -exec mv {} . \;
	mv root/boot/vmlinuz-* vmlinuz
fi

if [ ! -e vhca.ko ] || ! diff -rq "$source" built >/dev/null 2>&1; then
	rm -rf build built
	cp -r "$source" build
	make -s -j2 -C "root/usr/src/linux-headers-$release" M="$dir/build" CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
	mv build/vhca.ko .
	cp -r "$source" built
fi
echo "$dir"
