package daemon

import (
	"cmp"
	"os"
	"path/filepath"
)

// OpenSMDirs lists where the distributions' builds of OpenSM look for their files.
var OpenSMDirs = []string{"/etc/opensm", "/etc/rdma"}

// useDefaults has OpenSM's default files read by a program that is installed under OpenSM's name,
// since OpenSM's units name none. Under any other name, those that exist are only pointed out.
func useDefaults(d *Daemon) {
	d.loader.DefaultDirs, d.loader.ReadDefaults = OpenSMDirs, d.asOpenSM
	if d.asOpenSM {
		d.loader.CacheDir = cmp.Or(d.loader.CacheDir, openSMCache())
	}
}

func pointOutCache(d *Daemon) {
	if dir := openSMCache(); dir != "" && d.loader.CacheDir == "" {
		d.Log.Info("OpenSM would read the LIDs of absent hosts from " + dir + ", and this manager does not: name it with --opensm-cache")
	}
}

// openSMCache returns OpenSM's cache directory, or "" if that holds no LIDs.
func openSMCache() string {
	dir := cmp.Or(os.Getenv("OSM_CACHE_DIR"), "/var/cache/opensm")
	if _, err := os.Stat(filepath.Join(dir, "guid2lid")); err != nil {
		return ""
	}
	return dir
}
