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
type Keyring []cipher.AEAD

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
	for _, key := range append(keys, current) {
		// A damaged line costs only what is still encrypted under that key.
		if aead, err := newCipher(key); err == nil {
			ring = append(ring, aead)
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

// Encrypt uses the current key.
func (k Keyring) Encrypt(plain []byte) []byte { return k[len(k)-1].Seal(nil, nil, plain, nil) }

// Decrypt also reports whether the data is under the current key.
func (k Keyring) Decrypt(encrypted []byte) (plain []byte, current bool, err error) {
	for i, key := range slices.Backward(k) {
		if plain, err := key.Open(nil, nil, encrypted, nil); err == nil {
			return plain, i == len(k)-1, nil
		}
	}
	return nil, false, ErrNoKey
}
