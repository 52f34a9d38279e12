package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// A Sink mirrors the last value of each key of a topic in one Redis hash. A tombstone deletes its
// field. Give it to processors.WriteTo, with the topic [topology.WithTombstones].
//
// A value never goes back: the offsets reached are kept in the hash "<hash>:millrace", and change
// atomically with the values. After a reset of the service its first write empties the mirror,
// and writers from before the reset are refused.
type Sink[K, V any] struct {
	client *Client
	hash   string
	keys   codec.Codec[K]
	values codec.Codec[V]
	opened int64
}

// NewSink returns a sink whose fields and values are as topic's codecs write them. An empty hash
// stands for the topic's name on the cluster, namespace included. One service may write a hash.
func NewSink[K, V any](client *Client, hash string, topic topology.Topic[K, V]) *Sink[K, V] {
	keys, values := topic.Codecs()
	return &Sink[K, V]{client: client, hash: hash, keys: keys, values: values, opened: time.Now().UnixMicro()}
}

// Replaces implements [topology.Replacer].
func (*Sink[K, V]) Replaces() bool { return true }

// The arguments are the incarnation, when the sink was opened, the feed, the last and the first
// offset, the number of fields to delete, those fields, and then fields with their values. The
// result is 1 for done, 0 for a stale writer, or minus the next offset if the batch begins below it.
//
// Incarnations have no order. One that was replaced is marked; one that never wrote is known to be
// stale by having started before the owner.
var mirrorScript = goredis.NewScript(`
local mirror, notes, incarnation, opened, feed = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
redis.call('HLEN', mirror) -- fails on a key of another type, before anything is changed
local owner = redis.call('HMGET', notes, 'incarnation', 'opened')
if owner[1] ~= incarnation then
	if owner[1] then
		if redis.call('HEXISTS', notes, 'replaced:' .. incarnation) == 1 or tonumber(opened) < tonumber(owner[2]) then
			return 0
		end
		redis.call('HSET', notes, 'replaced:' .. owner[1], 1)
		redis.call('UNLINK', mirror)
	end
	redis.call('HSET', notes, 'incarnation', incarnation, 'opened', opened)
end
local reached = tonumber(redis.call('HGET', notes, feed) or -1)
if tonumber(ARGV[4]) <= reached then
	return 1
elseif tonumber(ARGV[5]) <= reached then
	return -1 - reached
end
local function apply(command, from, to)
	for i = from, to, 4000 do -- unpack has a limit
		redis.call(command, mirror, unpack(ARGV, i, math.min(i + 3999, to)))
	end
end
local deleted = tonumber(ARGV[6])
apply('HDEL', 7, 6 + deleted)
apply('HSET', 7 + deleted, #ARGV)
redis.call('HSET', notes, feed, ARGV[4])
return 1
`)

// Write implements [topology.Sink]. It refuses a record that the codecs cannot write.
func (s *Sink[K, V]) Write(ctx context.Context, batch topology.Batch[K, *V]) (refused map[int64]error, err error) {
	topic, _, _ := strings.Cut(batch.Topic, "/") // replayed records are a feed of their own
	hash, feed := cmp.Or(s.hash, topic), fmt.Sprintf("offset:%s:%s:%d", batch.Incarnation, batch.Topic, batch.Partition)
	refused = map[int64]error{}
	for records := batch.Records; len(records) > 0; {
		deleted, pairs := s.changes(records, refused)
		head := []any{batch.Incarnation, s.opened, feed, records[len(records)-1].Origin.Offset, records[0].Origin.Offset, len(deleted)}
		result, err := mirrorScript.Run(ctx, s.client.pool, []string{hash, hash + ":millrace"}, slices.Concat(head, deleted, pairs)...).Int64()
		if err == nil && result == 0 {
			err = errors.New("another service, or this one after a reset, has taken it over; stop this instance, or give it a hash of its own")
		}
		if err != nil {
			return nil, s.client.explain(fmt.Errorf("hash %s: %w", hash, err))
		}
		if result > 0 {
			break
		}
		for len(records) > 0 && records[0].Origin.Offset < -result {
			records = records[1:]
		}
	}
	return refused, nil
}

// changes keeps the last record of each key.
func (s *Sink[K, V]) changes(records []topology.Record[K, *V], refused map[int64]error) (deleted, pairs []any) {
	pairs = make([]any, 0, 2*len(records))
	seen := make(map[string]bool, len(records))
	var data []byte
	for i := range slices.Backward(records) {
		r := &records[i]
		key, err := s.keys.Append(data[:0], &r.Key)
		if err != nil {
			refused[r.Origin.Offset] = fmt.Errorf("encode key: %w", err)
			continue
		}
		if data = key; r.Value != nil {
			if data, err = s.values.Append(key, r.Value); err != nil {
				refused[r.Origin.Offset] = fmt.Errorf("encode value: %w", err)
				continue
			}
		}
		text := string(data)
		switch field := text[:len(key)]; {
		case seen[field]:
		case r.Value == nil:
			seen[field], deleted = true, append(deleted, field)
		default:
			seen[field], pairs = true, append(pairs, field, text[len(key):])
		}
	}
	return deleted, pairs
}
