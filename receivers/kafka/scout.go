package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/clients/kafka"
)

// scout is the one client through which all of a node's readers look at the cluster until they have a partition. A
// client connects only for a request, so a small topic costs no connections for the readers that it leaves idle.
//
// Fetches cannot share a client: a broker answers a connection's requests in order, and holds a fetch that it has
// nothing for.
type scout struct {
	mu     sync.Mutex
	client *kgo.Client
	users  int
}

// acquire returns the client, which stays open until each user has called release.
func (s *scout) acquire(cluster kafka.Cluster) (*kgo.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		client, err := cluster.Connect()
		if err != nil {
			return nil, err
		}
		s.client = client
	}
	s.users++
	return s.client, nil
}

func (s *scout) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	if s.users == 0 {
		s.client.Close()
	}
}
