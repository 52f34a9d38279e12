package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/kafkaflags"
	"github.com/millrace-go/millrace/internal/task"
)

// A cluster makes the requests that are neither fetches nor part of a transaction.
type cluster struct {
	client *kgo.Client
	admin  *kadm.Client
	log    *zap.Logger
}

const connectTimeout = 5 * time.Second

// connect fails rather than waits: at start, silence is likelier a wrong address than
// an outage.
func connect(ctx context.Context, config *Config) (*cluster, error) {
	client, err := config.newClient()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var cause error
	versions, err := retry(ctx, zap.NewNop(), "connect", func() (*kmsg.ApiVersionsResponse, error) {
		err := client.Ping(ctx)
		if err == nil {
			return kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		return nil, err
	})
	if err != nil {
		client.Close()
		return nil, kafkaflags.Explain(config.Brokers, cmp.Or(cause, err))
	}
	for _, api := range versions.ApiKeys {
		if api.ApiKey == int16(kmsg.DescribeTransactions) { // new in 3.0
			return &cluster{client, kadm.NewClient(client), config.Logger}, nil
		}
	}
	client.Close()
	return nil, errors.New("the cluster is older than Kafka 3.0, the oldest that Millrace supports; upgrade the brokers")
}

type topicInfo struct {
	id       [16]byte
	leaders  []int32 // by partition; -1 while there is none
	replicas int
}

// describe asks a broker, never a cache. A topic that does not exist is left out.
func (c *cluster) describe(ctx context.Context, topics ...string) (described map[string]topicInfo, brokers int, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = false, []kmsg.MetadataRequestTopic{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, 0, err
	}
	described = map[string]topicInfo{}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			continue
		} else if err != nil {
			return nil, 0, fmt.Errorf("topic %s: %w", *topic.Topic, err)
		}
		info := topicInfo{topic.TopicID, make([]int32, len(topic.Partitions)), 0}
		for _, p := range topic.Partitions {
			info.leaders[p.Partition], info.replicas = p.Leader, max(info.replicas, len(p.Replicas))
		}
		described[*topic.Topic] = info
	}
	return described, len(response.Brokers), nil
}

// The special timestamps of ListOffsets.
const (
	highWatermark = -1
	logStart      = -2
)

// offsets lists an offset of each partition, waiting out any outage.
func (c *cluster) offsets(ctx context.Context, which int64, partitions []task.Partition) (map[task.Partition]int64, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	for topic, indexes := range byTopic(partitions) {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, index := range indexes {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = index, which
			t.Partitions = append(t.Partitions, p)
		}
		request.Topics = append(request.Topics, t)
	}
	return retry(ctx, c.log, "list offsets", func() (map[task.Partition]int64, error) {
		offsets := map[task.Partition]int64{}
		if len(partitions) == 0 {
			return offsets, nil
		}
		response, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return nil, err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, fmt.Errorf("%s:%d: %w", topic.Topic, p.Partition, err)
				}
				offsets[task.Partition{Topic: topic.Topic, Index: p.Partition}] = p.Offset
			}
		}
		for _, p := range partitions {
			if _, listed := offsets[p]; !listed {
				return nil, fmt.Errorf("%s: no answer", p)
			}
		}
		return offsets, nil
	})
}

// byTopic groups partitions, each once.
func byTopic(partitions []task.Partition) map[string][]int32 {
	grouped, seen := map[string][]int32{}, map[task.Partition]bool{}
	for _, p := range partitions {
		if !seen[p] {
			seen[p], grouped[p.Topic] = true, append(grouped[p.Topic], p.Index)
		}
	}
	return grouped
}

func allPartitions(topic string, count int32) []task.Partition {
	partitions := make([]task.Partition, count)
	for i := range partitions {
		partitions[i] = task.Partition{Topic: topic, Index: int32(i)}
	}
	return partitions
}
