package driver

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// naming writes, for each number's key, what a global table has for it.
func naming(table func(*topology.Builder) topology.GlobalTable[string, string]) func(*topology.Builder) {
	return func(b *topology.Builder) {
		keys := topology.Read(b, numbers).Map(func(key string, _ int64) string { return key })
		named := processors.LeftJoinGlobal(keys, table(b), func(key string) string { return key })
		named.Map(func(_ string, j processors.Joined[string, string]) string { return j.Right }).To(copies)
	}
}

func TestNoRecordMeetsAGlobalTopicBeforeItIsLoaded(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("numbers", 1)
		r.create("texts", 3)
		r.send("numbers", 0, "a=1", "b=1", "c=1", "d=1")
		r.begin(r.records("texts", 0, "a=committed")...)(kgo.TryCommit)
		r.begin(r.records("texts", 1, "b=aborted")...)(kgo.TryAbort)
		endSlow := r.begin(r.records("texts", 2, "c=slow")...)
		r.send("texts", 2, "d=behind it")

		service := r.start(naming(func(b *topology.Builder) topology.GlobalTable[string, string] {
			return topology.ReadGlobalTable(b, texts)
		}))
		r.eventually("the task waits for the table", func() bool {
			status := service.Status()
			return status.Running == 1 && status.Lag == 4 && len(status.Loading) == 1
		})
		endSlow(kgo.TryCommit)
		r.awaitLatest("copies", map[string]string{"a": "committed", "b": "", "c": "slow", "d": "behind it"})

		r.send("texts", 1, "b=added")
		r.eventually("the table has the new row", func() bool {
			r.send("numbers", 0, "b=1")
			return r.latest("copies")["b"] == "added"
		})
	})
}

func TestRecordsWaitWhileAGlobalSourceReloadsBeyondMemory(t *testing.T) {
	r := newFakeRig(t)
	r.create("numbers", 1)
	reload, reloading, finish := make(chan struct{}), make(chan struct{}), make(chan struct{})
	source := func(ctx context.Context, feed topology.TableFeed[string, string]) (err error) {
		load := func(version string, rows int) {
			for first := 0; first < rows && err == nil; first += 100 {
				err = feed.Edit(func(e *topology.TableEditor[string, string]) {
					for n := first; n < first+100; n++ {
						e.Put(fmt.Sprint(n), fmt.Sprintf("%s%1000s", version, ""))
					}
				})
			}
		}
		load("old", 30_000)
		_ = feed.SetCurrent(true)
		<-reload
		_ = feed.SetCurrent(false)
		_ = feed.Edit((*topology.TableEditor[string, string]).Clear)
		close(reloading)
		<-finish
		load("new", 20_000)
		_ = feed.SetCurrent(true)
		<-ctx.Done()
		return err
	}
	service := r.start(naming(func(b *topology.Builder) topology.GlobalTable[string, string] {
		return topology.NewGlobalTable(b, "list", source)
	}), littleMemory)
	padded := func(version string) string { return fmt.Sprintf("%s%1000s", version, "") }
	r.send("numbers", 0, "0=1", "29999=1")
	r.awaitLatest("copies", map[string]string{"0": padded("old"), "29999": padded("old")})

	close(reload)
	<-reloading
	r.send("numbers", 0, "0=1", "29999=1")
	r.eventually("the records wait", func() bool { return service.Status().Lag == 2 })
	close(finish)
	r.awaitLatest("copies", map[string]string{"0": padded("new"), "29999": ""})
}
