package bench;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StreamPartitioner;
import org.apache.kafka.streams.processor.TopicNameExtractor;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;

/** Kafka Streams' settings, and a topology of steps that runs to the end of its input. */
final class Pipeline {
  static final String PROGRESS = "progress";

  /** Has a permit for each step of each task that has seen the end of input. */
  final Semaphore finished = new Semaphore(0);

  private final String namespace;
  private final Admin admin;
  private final Topology topology = new Topology();
  private final Map<TopicPartition, Long> ends = new HashMap<>();
  private int running;

  /** A repartition topic, with a partition for each thread. */
  static final class Shuffle {
    private final String name;
    private final Map<String, Integer> senders = new HashMap<>();

    Shuffle(String name) {
      this.name = name;
    }

    String sink() {
      return name;
    }
  }

  Pipeline(String namespace, Admin admin) {
    this.namespace = namespace;
    this.admin = admin;
  }

  long endOffset(String topic, int partition) {
    return ends.get(new TopicPartition(topic, partition));
  }

  void read(String input, Supplier<Reader> reader, List<String> stores, Shuffle... shuffles) throws Exception {
    String topic = Peer.INPUTS + input;
    int tasks = 0;
    for (var partition : admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions()) {
      var id = new TopicPartition(topic, partition.partition());
      ends.put(id, admin.listOffsets(Map.of(id, OffsetSpec.latest())).partitionResult(id).get().offset());
      if (ends.get(id) > 0) tasks++;
    }
    add(input, topic, tasks, reader, stores, List.of(shuffles));
  }

  /** Call it once all of the shuffle's senders have been added. */
  void receive(Shuffle from, Supplier<Receiver> receiver, List<String> stores, Shuffle... shuffles) throws Exception {
    String topic = namespace + from.name + "-shuffle", name = from.name + "-receiver";
    admin.createTopics(List.of(new NewTopic(topic, Optional.of(Peer.THREADS), Optional.empty()))).all().get();
    topology.addSink(from.sink(), topic, new ByteArraySerializer(), new ByteArraySerializer(), new Spread(), from.senders.keySet().toArray(String[]::new));
    int senders = from.senders.values().stream().mapToInt(Integer::intValue).sum();
    add(name, topic, Peer.THREADS, () -> {
      Receiver step = receiver.get();
      step.senders = senders;
      return step;
    }, stores, List.of(shuffles));
    addStore(name, Receiver.SENDERS);
  }

  private void add(String name, String topic, int tasks, Supplier<? extends Step> supplier, List<String> stores, List<Shuffle> shuffles) {
    running += tasks;
    String outputSink = name + "-outputs";
    ProcessorSupplier<byte[], byte[], byte[], Object> steps = () -> {
      Step step = supplier.get();
      step.pipeline = this;
      step.name = name;
      step.outputSink = outputSink;
      step.shuffles = shuffles;
      return step;
    };
    topology.addSource(name + "-source", new ByteArrayDeserializer(), new ByteArrayDeserializer(), topic);
    topology.addProcessor(name, steps, name + "-source");
    addStore(name, PROGRESS);
    for (String store : stores) addStore(name, store);
    for (Shuffle shuffle : shuffles) shuffle.senders.put(name, tasks);

    Map<String, String> topics = new ConcurrentHashMap<>();
    TopicNameExtractor<byte[], Output> topicOf = (key, output, context) -> {
      String known = topics.get(output.topic());
      return known != null ? known : topics.computeIfAbsent(output.topic(), namespace::concat);
    };
    Serializer<Output> valueOf = (unused, output) -> output.value();
    topology.addSink(outputSink, topicOf, new ByteArraySerializer(), valueOf, name);
  }

  private void addStore(String step, String store) {
    topology.addStateStore(Store.builder(step + "-" + store), step);
  }

  private static final class Spread implements StreamPartitioner<byte[], byte[]> {
    @Override
    public Optional<Set<Integer>> partitions(String topic, byte[] key, byte[] value, int count) {
      if (key.length > 0) return Optional.empty(); // the producer's own hash
      return Optional.of(IntStream.range(0, count).boxed().collect(Collectors.toSet()));
    }
  }

  /** Closing commits the last transaction. */
  void drain() throws InterruptedException {
    try (KafkaStreams streams = start(topology, namespace)) {
      finished.acquire(running);
    }
  }

  static KafkaStreams start(Topology topology, String namespace) {
    Properties config = new Properties();
    config.put("application.id", namespace + "streams");
    config.put("bootstrap.servers", Peer.BROKERS);
    config.put("state.dir", Peer.STATE_DIR);
    config.put("processing.guarantee", "exactly_once_v2");
    config.put("commit.interval.ms", Peer.COMMIT_MS);
    Peer.PRODUCER.forEach((key, value) -> config.put("producer." + key, value));
    Peer.CONSUMER.forEach((key, value) -> config.put("consumer." + key, value));
    if (Peer.SETTING.equals("throughput")) {
      config.put("num.stream.threads", Peer.THREADS);
      config.put("statestore.cache.max.bytes", Long.getLong("cache.bytes", 32 << 20));
      config.put("buffered.records.per.partition", 10_000);
      config.put("max.task.idle.ms", -1);
      config.put("producer.transaction.timeout.ms", 120_000);
      config.put("consumer.heartbeat.interval.ms", 100); // so that the second thread gets its tasks at once
      config.put("consumer.fetch.max.wait.ms", 100);
    } else if (Peer.SETTING.equals("tuned")) {
      config.put("poll.ms", 2);
    }
    KafkaStreams streams = new KafkaStreams(topology, config);
    streams.setUncaughtExceptionHandler(failure -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
    return streams;
  }
}
