package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/weir/weir/internal/clients/filesystem"
)

// Keyring encrypts secrets for the store, with AES-256-GCM and a key that is derived from the cluster's token. It also
// holds the keys of the node's earlier tokens, so that the token can be changed. The current key is the last.
type Keyring []key

type key struct {
	cipher.AEAD
	// id tells other nodes which key this is, and gives nothing of it away.
	id string
}

// ErrNoKey means that data was encrypted under a token that this node has never had.
var ErrNoKey = errors.New("it was encrypted under a token that this node has never had")

// OpenKeyring returns the keys that a file holds, one a line, and adds the token's key to the file.
func OpenKeyring(file, token string) (Keyring, error) {
	kept, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	keys, current := strings.Fields(string(kept)), Options{Token: token}.secret("stored secrets")
	if !slices.Contains(keys, current) {
		err := filesystem.Local().Replace(file, func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "%s%s\n", kept, current)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	var ring Keyring
	for _, text := range append(keys, current) {
		// A damaged line costs only what is still encrypted under that key.
		if aead, err := newCipher(text); err == nil {
			ring = append(ring, key{aead, Options{Token: text}.secret("key id")[:16]})
		}
	}
	return ring, nil
}

func newCipher(hexKey string) (cipher.AEAD, error) {
	key, err := hex.DecodeString(hexKey)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// IDs names the keys, for [Member.Keys].
func (k Keyring) IDs() (ids []string) {
	for _, key := range k {
		ids = append(ids, key.id)
	}
	return ids
}

// Encrypt uses the latest key that all the readers have, or else the current one. While a token is being changed on
// one node after another, that is the old token's.
func (k Keyring) Encrypt(plain []byte, readers map[string]Member) []byte {
	shared := slices.Clone(k)
	for _, reader := range readers {
		shared = slices.DeleteFunc(shared, func(key key) bool { return !slices.Contains(reader.Keys, key.id) })
	}
	if len(shared) == 0 {
		shared = k
	}
	return shared[len(shared)-1].Seal(nil, nil, plain, nil)
}

// IsCurrentOnAll reports whether all these nodes have this one's token.
func (k Keyring) IsCurrentOnAll(nodes map[string]Member) bool {
	for _, node := range nodes {
		if len(node.Keys) == 0 || node.Keys[len(node.Keys)-1] != k[len(k)-1].id {
			return false
		}
	}
	return true
}

// Decrypt also reports whether the data is under the current key.
func (k Keyring) Decrypt(encrypted []byte) (plain []byte, current bool, err error) {
	for i, key := range slices.Backward(k) {
		if plain, err := key.Open(nil, nil, encrypted, nil); err == nil {
			return plain, i == len(k)-1, nil
		}
	}
	return nil, false, ErrNoKey
}
