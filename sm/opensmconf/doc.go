// Package opensmconf reads the files of an OpenSM installation into an [sm.Config]:
// opensm.conf, the partition, QoS policy, root and compute-node files that it
// names, and the guid2lid and guid2mkey caches.
//
// A [Loader] reads them all, at start and again for each reload. It fails closed:
// a file that is bad, empty, cut short or missing is an error, where OpenSM would
// carry on without it. An option that asks for something that package sm does not
// do is a warning. No error or warning shows a key.
package opensmconf
