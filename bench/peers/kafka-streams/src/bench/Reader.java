package bench;

import org.apache.kafka.streams.processor.api.Record;

/** Reads one partition of an input, and keeps its watermark. */
abstract class Reader extends Step {
  private long lastOffset = -1;

  abstract void read(byte[] value);

  @Override
  public void process(Record<byte[], byte[]> record) {
    var origin = context.recordMetadata().orElseThrow();
    if (lastOffset < 0) {
      Peer.sawRecord();
      lastOffset = pipeline.endOffset(origin.topic(), origin.partition()) - 1;
    }
    read(record.value());
    if (origin.offset() == lastOffset) advance(END);
  }

  /** Moves the watermark, and returns whether a record of that time is late. */
  boolean observe(long time) {
    advance(Windows.endOf(time - Windows.DELAY) - Windows.SIZE);
    return Windows.endOf(time) <= closed;
  }
}
