package topology

import (
	"hash/crc32"
	"hash/fnv"
)

// A Partitioner returns the partition, from 0 to partitions-1, of an encoded key. It must give
// the same answer every time, and not keep key. It is not asked about null keys.
type Partitioner func(key []byte, partitions int) int

// SaramaPartitioner places keys as Sarama and goka do by default, by FNV-1a.
func SaramaPartitioner(key []byte, partitions int) int {
	hash := fnv.New32a()
	_, _ = hash.Write(key) // a hash never fails
	remainder := int(int32(hash.Sum32())) % partitions
	return max(remainder, -remainder)
}

// LibrdkafkaPartitioner places keys as librdkafka and the clients built on it do by default, by
// CRC-32. The empty key, which librdkafka scatters, goes to partition 0.
func LibrdkafkaPartitioner(key []byte, partitions int) int {
	return int(crc32.ChecksumIEEE(key) % uint32(partitions))
}
