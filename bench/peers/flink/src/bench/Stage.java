package bench;

import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.InternalTimer;
import org.apache.flink.streaming.api.operators.InternalTimerService;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.Triggerable;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** A keyed operator with a timer at the end of windows. Unlike a process function, it sees checkpoints coming. */
abstract class Stage<K, IN> extends AbstractStreamOperator<Output>
    implements OneInputStreamOperator<IN, Output>, Triggerable<K, VoidNamespace> {
  private transient InternalTimerService<VoidNamespace> timers;
  private transient StreamRecord<Output> reused;

  @Override
  public void open() throws Exception {
    timers = getInternalTimerService("windows", VoidNamespaceSerializer.INSTANCE, this);
    reused = new StreamRecord<>(null);
  }

  abstract void closeWindow(K key, long end) throws Exception;

  void emit(Output record) {
    output.collect(reused.replace(record));
  }

  void awaitWindow(long end) {
    timers.registerEventTimeTimer(VoidNamespace.INSTANCE, end - 1);
  }

  boolean inputEnded() {
    return timers.currentWatermark() == Long.MAX_VALUE;
  }

  /** The end of the last closed window. */
  long closed() {
    return Windows.endOf(Math.max(timers.currentWatermark(), -1) + 1) - Windows.SIZE;
  }

  @Override
  public void onEventTime(InternalTimer<K, VoidNamespace> timer) throws Exception {
    closeWindow(timer.getKey(), timer.getTimestamp() + 1);
  }

  @Override
  public void onProcessingTime(InternalTimer<K, VoidNamespace> timer) {}
}
