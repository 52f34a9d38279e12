package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.List;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;

/**
 * A processor that passes watermarks through its repartition topics.
 *
 * <p>Stream time is the greatest time that a task has seen, so in a replay of a re-keyed topic the
 * DSL's windows drop valid records unless their grace spans the whole backlog, and then none closes
 * before the end. With watermarks, windows close as they go, and no record is dropped.
 */
abstract class Step implements Processor<byte[], byte[], byte[], Object> {
  /** The watermark at the end of input. */
  static final long END = Long.MAX_VALUE - 1;
  /** What a shuffled value starts with. */
  static final int ON_TIME = 0, LATE = 1, WATERMARK = 2;
  /** The key that goes to every partition. */
  static final byte[] EVERYONE = {};
  private static final byte[] CLOSED = {0};

  final Json json = new Json();
  /** The end of the last closed window. */
  long closed;

  ProcessorContext<byte[], Object> context;
  Pipeline pipeline;
  String name, outputSink;
  List<Pipeline.Shuffle> shuffles;
  private Store progress;
  private final Buf buffer = new Buf();

  @Override
  public void init(ProcessorContext<byte[], Object> context) {
    this.context = context;
    progress = store(Pipeline.PROGRESS);
    long[] stored = progress.get(CLOSED, Codec.LONGS);
    closed = stored == null ? 0 : stored[0];
    open();
    context.schedule(Duration.ofMillis(Peer.COMMIT_MS), PunctuationType.WALL_CLOCK_TIME, now -> flush());
  }

  void open() {}

  /** Closes the windows that end after one time, and by another. */
  void closeWindows(long after, long upTo) {}

  /** Sends what has been batched. */
  void flush() {}

  Store store(String store) {
    return new Store(context.getStateStore(name + "-" + store));
  }

  void advance(long watermark) {
    if (watermark <= closed) return;
    closeWindows(closed, watermark);
    closed = watermark;
    progress.put(CLOSED, Codec.LONGS, new long[] {closed});
    if (watermark == END) flush();
    long sender = (long) name.hashCode() << 32 | context.taskId().partition();
    for (var shuffle : shuffles) forward(EVERYONE, buffer.clear().put(WATERMARK).put(sender).put(watermark).toArray(), shuffle.sink());
    if (watermark == END) {
      context.commit();
      pipeline.finished.release();
    }
  }

  <T> void send(Pipeline.Shuffle shuffle, byte[] key, boolean late, Codec<T> codec, T value) {
    codec.write(buffer.clear().put(late ? LATE : ON_TIME), value);
    forward(key, buffer.toArray(), shuffle.sink());
  }

  void sendAll(Pipeline.Shuffle shuffle, List<Buf> tallies) {
    for (Buf encoded : tallies) {
      Tally tally = Tally.CODEC.read(encoded);
      send(shuffle, bytes(tally.key()), false, Tally.CODEC, tally);
    }
  }

  void emit(Output output) {
    var record = new Record<byte[], Object>(output.key(), output, context.currentSystemTimeMs());
    output.addHeaders(record.headers()::add);
    context.forward(record, outputSink);
  }

  private void forward(byte[] key, byte[] value, String sink) {
    context.forward(new Record<byte[], Object>(key, value, context.currentSystemTimeMs()), sink);
  }

  static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }
}
