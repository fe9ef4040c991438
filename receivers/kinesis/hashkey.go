package kinesis

import (
	"bytes"
	"crypto/md5"
	"math/big"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
)

// hashKey is the 128-bit number, big-endian, that decides a record's shard: the MD5 of its partition key, unless its
// producer gave one.
type hashKey [md5.Size]byte

// parseHashKey returns nil for what is not a decimal number of 128 bits.
func parseHashKey(text string) *hashKey {
	const longest = 64 // Parsing takes quadratic time.
	if len(text) > longest {
		return nil
	}
	var key hashKey
	number, ok := new(big.Int).SetString(text, 10)
	if !ok || number.Sign() < 0 || number.BitLen() > 8*len(key) {
		return nil
	}
	number.FillBytes(key[:])
	return &key
}

// hashRange has the hash keys of a shard, with both ends. An end that is not known is nil, and sets no limit.
type hashRange struct{ first, last *hashKey }

func hashRangeOf(shard types.Shard) hashRange {
	if shard.HashKeyRange == nil {
		return hashRange{}
	}
	return hashRange{
		first: parseHashKey(sdk.ToString(shard.HashKeyRange.StartingHashKey)),
		last:  parseHashKey(sdk.ToString(shard.HashKeyRange.EndingHashKey)),
	}
}

func (r hashRange) has(key hashKey) bool {
	return (r.first == nil || bytes.Compare(key[:], r.first[:]) >= 0) &&
		(r.last == nil || bytes.Compare(key[:], r.last[:]) <= 0)
}
