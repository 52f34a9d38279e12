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

// The arguments are the incarnation, when the sink was opened, the feed, and then, newest first,
// an offset, a field and "=" before a value, or "" to delete.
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
for i = 4, #ARGV, 3 do
	if tonumber(ARGV[i]) <= reached then
		break
	elseif ARGV[i + 2] == '' then
		redis.call('HDEL', mirror, ARGV[i + 1])
	else
		redis.call('HSET', mirror, ARGV[i + 1], string.sub(ARGV[i + 2], 2))
	end
end
if tonumber(ARGV[4]) > reached then
	redis.call('HSET', notes, feed, ARGV[4])
end
return 1
`)

// Write implements [topology.Sink]. It refuses a record that the codecs cannot write.
func (s *Sink[K, V]) Write(ctx context.Context, batch topology.Batch[K, *V]) (refused map[int64]error, err error) {
	arguments := []any{batch.Incarnation, s.opened, fmt.Sprintf("offset:%s:%s:%d", batch.Incarnation, batch.Topic, batch.Partition)}
	refused, written := map[int64]error{}, map[string]bool{}
	for i := range slices.Backward(batch.Records) {
		r := &batch.Records[i]
		if field, value, err := s.encode(r); err != nil {
			refused[r.Origin.Offset] = err
		} else if !written[field] {
			written[field], arguments = true, append(arguments, r.Origin.Offset, field, value)
		}
	}
	if len(written) == 0 {
		return refused, nil
	}
	topic, _, _ := strings.Cut(batch.Topic, "/") // replayed records are a feed of their own
	hash := cmp.Or(s.hash, topic)
	taken, err := mirrorScript.Run(ctx, s.client.pool, []string{hash, hash + ":millrace"}, arguments...).Bool()
	if err == nil && !taken {
		err = errors.New("another service, or this one after a reset, has taken it over; stop this instance, or give it a hash of its own")
	}
	if err != nil {
		return nil, s.client.explain(fmt.Errorf("hash %s: %w", hash, err))
	}
	return refused, nil
}

func (s *Sink[K, V]) encode(r *topology.Record[K, *V]) (field string, value []byte, err error) {
	key, err := s.keys.Append(nil, &r.Key)
	if err != nil {
		return "", nil, fmt.Errorf("encode key: %w", err)
	}
	if r.Value != nil {
		if value, err = s.values.Append([]byte("="), r.Value); err != nil {
			return "", nil, fmt.Errorf("encode value: %w", err)
		}
	}
	return string(key), value, nil
}
