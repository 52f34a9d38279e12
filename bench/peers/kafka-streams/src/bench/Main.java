package bench;

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/** The jobs on Kafka Streams. */
public final class Main {
  public static void main(String[] args) {
    Peer.serve(namespace -> {
      if (Peer.WORKLOAD.equals("count")) count(namespace);
      try (Admin admin = Admin.create(Map.of("bootstrap.servers", Peer.BROKERS))) {
        Pipeline pipeline = new Pipeline(namespace, admin);
        switch (Peer.WORKLOAD) {
          case "orderjoin" -> OrderJoin.declare(pipeline);
          case "wordcount" -> WordCount.declare(pipeline);
          case "ctireport" -> CtiReport.declare(pipeline);
          case "aisfilter" -> aisfilter(pipeline);
          default -> throw new IllegalArgumentException("there is no workload " + Peer.WORKLOAD);
        }
        pipeline.drain();
      }
    });
  }

  private static void aisfilter(Pipeline pipeline) throws Exception {
    Vessels vessels = new Vessels();
    pipeline.read("ais", () -> new Reader() {
      @Override
      void read(byte[] position) {
        Output matched = vessels.match(position);
        if (matched != null) emit(matched);
      }
    }, List.of());
  }

  /** Runs until the process is killed. */
  private static void count(String namespace) throws InterruptedException {
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(Peer.INPUTS + "events", Consumed.with(Serdes.ByteArray(), Serdes.String()))
        .map((key, word) -> KeyValue.pair(word, ""))
        .groupByKey(Grouped.with(Serdes.String(), Serdes.String()))
        .count(Materialized.as(Store.supplier("counts")))
        .toStream().mapValues(count -> count.toString())
        .to(namespace + "count.totals", Produced.with(Serdes.String(), Serdes.String()));
    Pipeline.start(builder.build(), namespace);
    Thread.currentThread().join();
  }
}
