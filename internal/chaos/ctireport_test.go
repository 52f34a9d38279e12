package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"

	goredis "github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

type stateInWindow struct {
	Agent string `json:"modeParm"`
	State string
	Start int64 `json:"window_start"`
}

func ctireport(r *run) (w workload) {
	w.redis = newProxy(r.t, speakChunks)
	mirror, hash := goredis.NewClient(&goredis.Options{Addr: testenv.Redis(r.t)}), r.namespace+"ctireport.counts"
	r.t.Cleanup(func() {
		defer mirror.Close()
		must(r.t, mirror.Del(context.Background(), hash, hash+":millrace").Err())
	})
	w.flags = []string{"--redis", w.redis.addressOf(testenv.Redis(r.t))}
	random, states := r.random(3000), []string{"ready", "ringing", "talking", "offline"}
	counts, timelines, newest := map[string]int64{}, map[string]map[int64]string{}, int64(0)
	for i := range size(30_000) {
		id, at, state := random.IntN(300), eventTime(random, i), states[random.IntN(len(states))]
		agent := fmt.Sprint("agent-", id)
		value := fmt.Appendf(nil, `{"mainType":%d,"extType":%d,"vccId":"acme","modeParm":%q,"state":%q,"timestamp":%d}`, id%4, id%5, agent, state, at)
		w.records = append(w.records, &kgo.Record{Topic: "cti", Partition: int32(id % inputPartitions), Value: value})
		if timelines[agent] == nil {
			timelines[agent] = map[int64]string{}
		}
		timelines[agent][at], newest = state, max(newest, at)
		counts[fmt.Sprintf("%d|%d", id%4, id%5)]++
	}
	w.check = func(s *service) {
		added, last, durations := map[string]int64{}, map[string]int64{}, map[stateInWindow]int64{}
		for _, record := range s.committed("ctireport.counts") {
			row := parse[struct{ Added, Count int64 }](s, record)
			added[string(record.Key)] += row.Added
			last[string(record.Key)] = row.Count
		}
		for _, record := range s.committed("ctireport.durations") {
			row := parse[struct {
				stateInWindow
				Duration int64 `json:"duration_ms"`
			}](s, record)
			durations[row.stateInWindow] += row.Duration
		}
		fields, err := mirror.HGetAll(s.ctx, hash).Result()
		must(s.t, err)
		mirrored := map[string]int64{}
		for key, value := range fields {
			mirrored[key] = parse[struct{ Count int64 }](s, &kgo.Record{Topic: "Redis", Value: []byte(value)}).Count
		}
		expect(s, "the counts in Redis", mirrored, counts)
		expect(s, "ctireport.counts, added up", added, counts)
		expect(s, "ctireport.counts, the last of each", last, counts)
		expect(s, "ctireport.durations", durations, batchDurations(timelines, newest-newest%window+window))
	}
	return w
}

func batchDurations(timelines map[string]map[int64]string, end int64) map[stateInWindow]int64 {
	durations := map[stateInWindow]int64{}
	for agent, states := range timelines {
		times := append(slices.Sorted(maps.Keys(states)), end)
		for i, from := range times[:len(times)-1] {
			for at, until := from, times[i+1]; at < until && states[from] != "offline"; at += window - at%window {
				durations[stateInWindow{agent, states[from], at - at%window}] += min(until-at, window-at%window)
			}
		}
	}
	return durations
}
