// Package opensmconf reads the files of an OpenSM installation into an [sm.Config]:
// opensm.conf, the partition, QoS policy, root and compute-node files that it
// names, and the guid2lid and guid2mkey caches.
//
// A [Loader] reads them all, at start and again for each reload. It fails closed:
// a policy that is bad, empty or cut short is an error, where OpenSM would carry on
// without it, and so is a file that has gone since it was read. An option that asks
// for something that package sm does not do is a warning, and so is whatever OpenSM
// would read otherwise. An option that is not set stays unset in the Config. No error
// or warning shows a key.
package opensmconf
