package node

import (
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/cluster"
)

// keysName is the file of the node's keys. No job's name starts with a dot.
const keysName = ".keys"

// secrets is the part of a submission that may hold passwords. It is stored, and sent to other nodes, only encrypted.
type secrets struct {
	Source    string            `json:"source"`
	Variables map[string]string `json:"variables,omitempty"`
}

// encrypted returns an order whose Source and Variables have moved into Secrets.
func (n *Node) encrypted(o order) order {
	plain, _ := json.Marshal(secrets{o.Source, o.Variables}) // text always encodes
	o.Secrets = n.keys.Encrypt(plain)
	o.Source, o.Variables = "", nil
	return o
}

// decrypted undoes [Node.encrypted]. It also reports whether the order is stored as it would be now, and not in the
// clear, as earlier versions left it, or under an earlier token.
func (n *Node) decrypted(o order) (opened order, current bool, err error) {
	if o.Secrets == nil {
		return o, false, nil
	}
	plain, current, err := n.keys.Decrypt(o.Secrets)
	if err != nil {
		return o, false, fmt.Errorf("node %s cannot read the job's file: %w; submit the job again", n.Name(), err)
	}
	var s secrets
	err = json.Unmarshal(plain, &s)
	o.Source, o.Variables = s.Source, s.Variables
	o.Secrets = nil
	return o, current, err
}

// encryptStoredOrders returns when every order that this node can read is under the current key, or the node ends.
func (n *Node) encryptStoredOrders() {
	rewritten := false
	for n.ctx.Err() == nil {
		view, err := n.currentView(n.ctx)
		if err != nil {
			continue // it has waited already
		}
		outdated := n.outdatedOrders(view)
		if len(outdated) == 0 && (!rewritten || n.cluster.ScrubRecords(n.ctx) == nil) {
			return
		}
		rewritten = true
		for _, e := range outdated {
			// After a failure the next view still has the order.
			_, _ = n.cluster.Write(n.ctx, orderKey(e.Name), n.encrypted(e.order), e.orderRevision)
		}
	}
}

// outdatedOrders returns, decrypted, the orders that are not under the current key.
func (n *Node) outdatedOrders(view cluster.View) (outdated []entry) {
	for _, e := range entriesIn(view) {
		opened, current, err := n.decrypted(e.order)
		if err == nil && !current {
			e.order = opened
			outdated = append(outdated, e)
		}
	}
	return outdated
}
