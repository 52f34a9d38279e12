package bench;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Merges tallies before a shuffle, like Flink SQL's local aggregation. It is empty at each checkpoint, so needs no state. */
final class Combine extends AbstractStreamOperator<Tally> implements OneInputStreamOperator<Tally, Tally> {
  private final boolean byWindow;
  /** By the window's last millisecond. */
  private final TreeMap<Long, Map<String, Tally>> partials = new TreeMap<>();
  private long watermark = Long.MIN_VALUE;

  Combine(boolean byWindow) {
    this.byWindow = byWindow;
  }

  @Override
  public void processElement(StreamRecord<Tally> record) {
    Tally tally = record.getValue();
    long due = byWindow ? Windows.endOf(tally.time()) - 1 : Long.MAX_VALUE;
    if (due <= watermark) output.collect(record); // it may be late, and must keep its identity
    else partials.computeIfAbsent(due, unused -> new HashMap<>()).merge(tally.key(), tally, Tally::plus);
  }

  @Override
  public void processWatermark(Watermark mark) throws Exception {
    flush(watermark = mark.getTimestamp());
    super.processWatermark(mark);
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    flush(Long.MAX_VALUE);
  }

  @Override
  public void finish() {
    flush(Long.MAX_VALUE);
  }

  private void flush(long upTo) {
    while (!partials.isEmpty() && partials.firstKey() <= upTo) {
      for (Tally tally : partials.pollFirstEntry().getValue().values()) output.collect(new StreamRecord<>(tally, tally.time()));
    }
  }
}
