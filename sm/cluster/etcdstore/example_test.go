package etcdstore_test

import (
	"log"

	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
)

func Example() {
	client, err := etcdstore.Dial([]string{"http://127.0.0.1:2379"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	store, err := etcdstore.New(client, etcdstore.Options{Prefix: "/ibkit/compute"})
	if err != nil {
		log.Fatal(err)
	}
	_ = store // goes in sm.Config.Store
}
