package bench;

import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.runtime.state.internal.InternalValueState;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** ctireport's durations. Segments are kept by window namespace, as Flink's own windows are. */
final class Durations extends Stage<String, Cti.Event> {
  private transient Timeline<Exception> timeline;
  private long lastEnd;

  @Override
  @SuppressWarnings("unchecked")
  public void open() throws Exception {
    super.open();
    ValueState<Timeline.Cursor> cursors = getPartitionedState(new ValueStateDescriptor<>("cursor", new CodecType<>(Timeline.Cursor.class, Timeline.CURSOR)));
    var segments = (InternalValueState<String, Long, byte[]>)
        getOrCreateKeyedState(LongSerializer.INSTANCE, new ValueStateDescriptor<>("segment", BytePrimitiveArraySerializer.INSTANCE));
    timeline = new Timeline<>(this::emit) {
      protected Cursor cursor() throws Exception {
        return cursors.value();
      }

      protected void setCursor(Cursor cursor) throws Exception {
        cursors.update(cursor);
      }

      protected byte[] segment(long end) throws Exception {
        segments.setCurrentNamespace(end);
        return segments.value();
      }

      protected void setSegment(long end, byte[] steps) throws Exception {
        segments.setCurrentNamespace(end);
        segments.update(steps);
      }
    };
  }

  @Override
  public void processElement(StreamRecord<Cti.Event> record) throws Exception {
    long end = Windows.endOf(record.getValue().time()), closed = closed();
    lastEnd = Math.max(lastEnd, end);
    if (timeline.add(record.getValue(), closed)) awaitWindow(Math.max(end, closed + Windows.SIZE));
  }

  @Override
  void closeWindow(String subject, long end) throws Exception {
    timeline.close(subject, end);
    if (!inputEnded() || end < lastEnd) awaitWindow(end + Windows.SIZE);
  }
}
