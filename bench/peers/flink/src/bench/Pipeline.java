package bench;

import java.io.Serializable;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.flink.api.common.eventtime.SerializableTimestampAssigner;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flink's settings, and the sources, sinks and running totals that the jobs share. */
final class Pipeline {
  static final TypeInformation<Output> OUTPUT = TypeInformation.of(Output.class);
  private static final boolean THROUGHPUT = Peer.SETTING.equals("throughput");

  final StreamExecutionEnvironment env;
  private final String namespace;
  private int sinks;

  Pipeline(String namespace) {
    this.namespace = namespace;
    Configuration config = new Configuration();
    config.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
    config.setString("execution.checkpointing.interval", Peer.COMMIT_MS + " ms");
    // Without a pause, checkpoints of a large state would follow each other and starve the job.
    if (THROUGHPUT) config.setString("execution.checkpointing.min-pause", Peer.COMMIT_MS + " ms");
    if (Peer.SETTING.equals("tuned")) config.setString("execution.buffer-timeout.interval", "5 ms");
    config.setString("execution.checkpointing.dir", "file://" + Peer.STATE_DIR + "/checkpoints");
    config.setString("execution.checkpointing.incremental", Boolean.toString(Peer.ROCKSDB));
    config.setString("state.backend.type", Peer.ROCKSDB ? "rocksdb" : "hashmap");
    config.setString("state.backend.rocksdb.timer-service.factory", "HEAP");
    config.setString("taskmanager.memory.managed.size", "512m"); // only RocksDB takes any
    config.setString("io.tmp.dirs", Peer.STATE_DIR);
    config.setString("pipeline.object-reuse", "true");
    config.setString("restart-strategy.type", "none");
    for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) config.setString(key, "127.0.0.1");
    env = StreamExecutionEnvironment.createLocalEnvironment(Peer.THREADS, config);
  }

  interface Decoder<T> extends Serializable {
    void decode(byte[] value, Collector<T> out);
  }

  /** Decodes inside the source, so that each partition has its own watermark. A null time means none. */
  <T> DataStream<T> read(String topic, TypeInformation<T> type, Decoder<T> decoder, SerializableTimestampAssigner<T> time) {
    var source = KafkaSource.<T>builder()
        .setBootstrapServers(Peer.BROKERS).setTopics(Peer.INPUTS + topic).setGroupId(namespace + "flink")
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setProperties(properties(Peer.CONSUMER)).setProperty("isolation.level", "read_committed")
        .setProperty("register.consumer.metrics", "false")
        .setDeserializer(new Decoding<>(type, decoder));
    if (THROUGHPUT) source.setBounded(OffsetsInitializer.latest());
    WatermarkStrategy<T> watermarks = time == null
        ? WatermarkStrategy.noWatermarks()
        : WatermarkStrategy.<T>forBoundedOutOfOrderness(Duration.ofMillis(Windows.DELAY)).withTimestampAssigner(time);
    return env.fromSource(source.build(), watermarks, topic);
  }

  private record Decoding<T>(TypeInformation<T> getProducedType, Decoder<T> decoder) implements KafkaRecordDeserializationSchema<T> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) {
      Peer.sawRecord();
      decoder.decode(record.value(), out);
    }
  }

  void write(DataStream<Output> outputs) {
    outputs.sinkTo(KafkaSink.<Output>builder()
        .setBootstrapServers(Peer.BROKERS).setKafkaProducerConfig(properties(Peer.PRODUCER))
        .setProperty("transaction.timeout.ms", "120000").setProperty("register.producer.metrics", "false")
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE).setTransactionalIdPrefix(namespace + "sink" + sinks++)
        .setTransactionNamingStrategy(TransactionNamingStrategy.valueOf(System.getProperty("transaction.naming", "INCREMENTING")))
        .setRecordSerializer(new Encoding(namespace, new HashMap<>())).build());
  }

  private record Encoding(String namespace, HashMap<String, String> topics) implements KafkaRecordSerializationSchema<Output> {
    @Override
    public ProducerRecord<byte[], byte[]> serialize(Output output, KafkaSinkContext context, Long eventTime) {
      var record = new ProducerRecord<>(topics.computeIfAbsent(output.topic(), namespace::concat), output.key(), output.value());
      output.addHeaders(record.headers()::add);
      return record;
    }
  }

  static DataStream<Tally> combine(DataStream<Tally> tallies, boolean byWindow) {
    return tallies.transform("combine", CodecType.TALLY, new Combine(byWindow));
  }

  void writeTotals(DataStream<Tally> partials, Tally.Format format) {
    write(partials.keyBy(Tally::key, Types.STRING).map(new Totals(format), OUTPUT));
  }

  private static final class Totals extends RichMapFunction<Tally, Output> {
    private final Tally.Format format;
    private transient ValueState<Tally> totals;
    private transient Json json;

    Totals(Tally.Format format) {
      this.format = format;
    }

    @Override
    public void open(OpenContext context) {
      totals = getRuntimeContext().getState(new ValueStateDescriptor<>("totals", CodecType.TALLY));
      json = new Json();
    }

    @Override
    public Output map(Tally partial) throws Exception {
      Tally total = partial.plus(totals.value());
      totals.update(total);
      return format.render(json, total, partial.sum());
    }
  }

  private static Properties properties(Map<String, String> settings) {
    Properties properties = new Properties();
    properties.putAll(settings);
    return properties;
  }
}
