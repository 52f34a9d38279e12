package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.function.BiFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** The jobs on Flink. */
public final class Main {
  public static void main(String[] args) {
    Peer.serve(namespace -> {
      Pipeline pipeline = new Pipeline(namespace);
      switch (Peer.WORKLOAD) {
        case "orderjoin" -> orderjoin(pipeline);
        case "wordcount" -> wordcount(pipeline);
        case "ctireport" -> ctireport(pipeline);
        case "aisfilter" -> aisfilter(pipeline);
        case "count" -> count(pipeline);
        default -> throw new IllegalArgumentException("there is no workload " + Peer.WORKLOAD);
      }
      pipeline.env.execute(Peer.WORKLOAD);
    });
  }

  private static void orderjoin(Pipeline pipeline) {
    var joined = changes(pipeline, Canal.ORDERS).union(changes(pipeline, Canal.LINES))
        .keyBy(change -> change.orderId, Types.LONG)
        .transform("join", Pipeline.OUTPUT, new OrderJoin());
    pipeline.write(joined);
    pipeline.writeTotals(joined.getSideOutput(OrderJoin.REVENUE), Shop::revenue);
  }

  private static DataStream<Shop.Change> changes(Pipeline pipeline, String table) {
    return pipeline.read(table, OrderJoin.CHANGE, (value, out) -> Canal.decode(table, value).forEach(out::collect),
        (change, unused) -> change.eventTime());
  }

  private static void wordcount(Pipeline pipeline) {
    var lateTag = new OutputTag<>("late", CodecType.TALLY);
    var words = pipeline.read("words", CodecType.TALLY, (value, out) -> out.collect(Words.decode(value)), (word, unused) -> word.time());
    var counts = Pipeline.combine(words, true).keyBy(Tally::key, Types.STRING)
        .window(TumblingEventTimeWindows.of(Duration.ofMillis(Windows.SIZE))).sideOutputLateData(lateTag).reduce(Tally::plus);
    var late = counts.getSideOutput(lateTag);
    pipeline.write(counts.map(new Render(Words::window), Pipeline.OUTPUT));
    pipeline.write(late.map(new Render(Words::late), Pipeline.OUTPUT));
    pipeline.writeTotals(Pipeline.combine(counts, false).union(Pipeline.combine(late, false)), Words::total);
  }

  private static void ctireport(Pipeline pipeline) {
    var events = pipeline.read("cti", new CodecType<>(Cti.Event.class, Cti.CODEC), (value, out) -> out.collect(Cti.decode(value)),
        (event, unused) -> event.time());
    pipeline.writeTotals(Pipeline.combine(events.map(Cti.Event::count, CodecType.TALLY), false), Cti::count);
    pipeline.write(events.keyBy(Cti.Event::subject, Types.STRING).transform("durations", Pipeline.OUTPUT, new Durations()));
  }

  private static void aisfilter(Pipeline pipeline) {
    var positions = pipeline.read("ais", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO, (value, out) -> out.collect(value), null);
    pipeline.write(positions.flatMap(new Filter(), Pipeline.OUTPUT));
  }

  private static void count(Pipeline pipeline) {
    var words = pipeline.read("events", CodecType.TALLY, (value, out) -> out.collect(new Tally(new String(value, UTF_8), 1, 0)), null);
    pipeline.writeTotals(words, (json, total, added) ->
        new Output("count.totals", total.key().getBytes(UTF_8), Long.toString(total.sum()).getBytes(UTF_8), Json.NULL));
  }

  private interface Renderer extends BiFunction<Json, Tally, Output>, java.io.Serializable {}

  private static final class Render extends RichMapFunction<Tally, Output> {
    private final Renderer renderer;
    private transient Json json;

    Render(Renderer renderer) {
      this.renderer = renderer;
    }

    @Override
    public void open(OpenContext context) {
      json = new Json();
    }

    @Override
    public Output map(Tally tally) {
      return renderer.apply(json, tally);
    }
  }

  private static final class Filter extends RichFlatMapFunction<byte[], Output> {
    private transient Vessels vessels;

    @Override
    public void open(OpenContext context) {
      vessels = new Vessels();
    }

    @Override
    public void flatMap(byte[] position, Collector<Output> out) {
      Output matched = vessels.match(position);
      if (matched != null) out.collect(matched);
    }
  }
}
